package approvals

import (
	"context"
	"testing"
	"time"

	"github.com/google/uuid"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/types/known/timestamppb"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/event"
	"github.com/flightrec/flightrec/internal/expect"
)

// unanswered is a bucket whose next write takes place and loses its answer.
type unanswered struct {
	jetstream.KeyValue
	lost bool
}

func (u *unanswered) Update(ctx context.Context, key string, value []byte, revision uint64) (uint64, error) {
	revision, err := u.KeyValue.Update(ctx, key, value, revision)
	if !u.lost {
		u.lost = true
		return 0, nats.ErrTimeout
	}
	return revision, err
}

func TestALostAnswerNeitherWastesAnApprovalNorDoublesIt(t *testing.T) {
	r := newRig(t, time.Hour)
	asked, err := r.gates[0].Check(t.Context(), refund())
	expect.NoError(t, err)
	r.decide(asked.ApprovalID, event.StateApproved, time.Hour)
	for i, want := range []string{"", "approval_required"} {
		spent, err := r.gates[i].spentBucket(t.Context())
		expect.NoError(t, err)
		spent = &unanswered{KeyValue: spent}
		r.gates[i].spent.Store(&spent)
		if got, err := r.gates[i].Check(t.Context(), refund()); err != nil || got.Code != want {
			t.Errorf("gate %d: %+v, %v", i, got, err)
		}
	}
}

func TestRequestsCountAsWaitingBeforeARecorderHasSeenThem(t *testing.T) {
	r := newRig(t, time.Hour)
	for range maxWaiting - 1 {
		r.gates[0].index.expect("billing", &pb.ApprovalClaim{Id: uuid.NewString(), Expires: timestamppb.Now()})
	}
	last := r.want(0, refund(), event.CodeApprovalRequired)
	another := refund(arguments(`{"amount":1}`))
	if got, err := r.gates[0].Check(t.Context(), another); err != nil || got != (Verdict{Code: event.CodeApprovalRequired}) {
		t.Errorf("one more than the limit: %+v, %v", got, err)
	}
	r.decide(last, event.StateRejected, time.Hour)
	r.want(0, another, event.CodeApprovalRequired)
}
