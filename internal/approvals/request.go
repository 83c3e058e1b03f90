package approvals

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/rawjson"
)

// Request is the payload of `approval_requested`.
type Request struct {
	// Arguments are as sent, secrets redacted. They are missing if the server's
	// payloads are not recorded.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	// ActionDigest covers the agent, the tool and the arguments before redaction.
	ActionDigest string `json:"action_digest"`
	// BindingDigest covers those, the chain, the principal and how much of them is proven.
	BindingDigest string `json:"binding_digest"`
	// Owner is the agent's. Only its team can see the request, so no decision outlasts it.
	Owner string `json:"owner,omitzero"`

	generation   string // set if the digests are keyed, and so mean nothing in another generation
	sealed       []byte
	requirements []*pb.ApprovalRequirement
}

// bind compares arguments by value, since a client spells the call that a model
// proposed in its own way. A secret, if given, keys the digests.
func bind(call Call, secret string) (Request, error) {
	text := call.Arguments
	if len(text) == 0 {
		text = []byte("{}")
	}
	// A client that cuts strings by UTF-16 units sends half a surrogate pair.
	arguments, err := rawjson.ParseTree(text, jsontext.AllowInvalidUTF8(true))
	if err != nil {
		return Request{}, fmt.Errorf("bind an approval to its arguments: %w", err)
	}
	e := call.Event
	action := arguments.Digest(secret, e.GetAgent(), e.GetServer(), e.GetTool())
	binding := rawjson.Tree{Text: []byte(action)}.Digest(e.GetChain()...)
	if e.GetPrincipal() != "" || e.GetProvenLinks() > 1 { // Any other call is bound as 0.1.0 bound it.
		binding = rawjson.Tree{Text: []byte(binding)}.Digest(e.GetPrincipal(), fmt.Sprint(e.GetPrincipalProven(), e.GetProvenLinks()))
	}
	// An approval that was given under a laxer rule must not serve under this one.
	for _, r := range call.Requirements {
		binding = rawjson.Tree{Text: fmt.Appendf(nil, "%s quorum %d", binding, r.Quorum)}.Digest(r.Approvers...)
	}
	request := Request{Arguments: call.Recorded, ActionDigest: action, BindingDigest: binding, Owner: call.Owner, sealed: call.Sealed, requirements: requirementsOf(call)}
	if secret != "" {
		request.generation = generationOf(secret)
	}
	return request, nil
}

// RecordedArguments returns the very bytes of Call.Recorded from a request's payload.
func RecordedArguments(payload []byte) []byte {
	_, rest, _ := bytes.Cut(payload, []byte(`,"arguments":`))
	return bytes.TrimSuffix(rest, []byte("}"))
}

// encode splices the arguments in, so that the approver gets the bytes that were sent.
func (r Request) encode() []byte {
	out := fmt.Appendf(nil, `{"action_digest":%q,"binding_digest":%q`, r.ActionDigest, r.BindingDigest)
	if r.Owner != "" {
		out = rawjson.AppendString(out, "owner", r.Owner)
	}
	return append(rawjson.AppendMember(out, "arguments", r.Arguments), '}')
}

// ParseRequest reads the payload of `approval_requested`. Redacting secrets in keys
// can make two of them equal.
func ParseRequest(payload string) (Request, error) {
	var r Request
	if err := json.Unmarshal([]byte(payload), &r, rawjson.Lenient()); err != nil {
		return Request{}, fmt.Errorf("read an approval request: %w", err)
	}
	return r, nil
}
