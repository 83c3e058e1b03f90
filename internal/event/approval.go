package event

import (
	"fmt"
	"strings"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
)

// The states of a request for approval. The first two are also the decisions that a user can take.
const (
	StateApproved = "approved"
	StateRejected = "rejected"
	StatePending  = "pending"
	StateUsed     = "used"
	StateExpired  = "expired"
	// StateVoid is an unused approval, or a request with keyed digests, from an earlier
	// generation of the spent bucket.
	StateVoid = "void"
	// StateErased is a request that can no longer be decided or used, because its payload is gone.
	StateErased = "erased"
)

// ApprovalStates lists every state of a request.
func ApprovalStates() []string {
	return []string{StatePending, StateApproved, StateUsed, StateRejected, StateExpired, StateVoid, StateErased}
}

// MissingApprovals spells the approvals that are still missing, as in "1 more approval from group:finance".
func MissingApprovals(requirements []*pb.ApprovalRequirement) string {
	var parts []string
	for _, r := range requirements {
		if r.Approved >= r.Quorum {
			continue
		}
		text := fmt.Sprint(r.Quorum - r.Approved)
		if r.Approved > 0 {
			text += " more"
		}
		text += " approval"
		if r.Quorum-r.Approved > 1 {
			text += "s"
		}
		if len(r.Approvers) > 0 {
			text += " from " + strings.Join(r.Approvers, " or ")
		}
		parts = append(parts, text)
	}
	return strings.Join(parts, ", and ")
}
