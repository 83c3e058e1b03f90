package feed

// One try adds as many suspects as there were before it, within these bounds, and then the
// feed pauses. So it gets past any run of them, and spares a receiver that rejects everything.
const (
	fewestNewSuspects = 32
	mostNewSuspects   = 1024
)

// suspects are the events after the cursor that were rejected when sent alone. The fault
// is theirs only if the receiver takes a later one, so until then the cursor stays before them.
type suspects struct {
	positions []uint64
	// after is the place of the cursor that they follow.
	after place
	// room is how many more this try may add.
	room   int
	answer answer
}

type place struct {
	epoch    uint32
	position uint64
	since    string
}

func placeOf(c *cursor) place { return place{c.Epoch, c.Position, c.State.Since} }

// begin starts a try. It forgets the suspects if the cursor has been moved or its start changed.
func (s *suspects) begin(c *cursor) {
	if s.after != placeOf(c) {
		s.positions, s.after = nil, placeOf(c)
	}
	s.room = min(max(len(s.positions), fewestNewSuspects), mostNewSuspects)
}

// add fails when it is time to pause.
func (s *suspects) add(position uint64, a answer) error {
	if len(s.positions) == 0 {
		s.room = fewestNewSuspects
	}
	s.positions, s.answer, s.room = append(s.positions, position), a, s.room-1
	if s.room > 0 {
		return nil
	}
	return s.failure()
}

// failure is that of a receiver that has taken nothing since the suspects, or nil if there are none.
func (s *suspects) failure() error {
	if len(s.positions) == 0 {
		return nil
	}
	return s.answer.unavailable()
}
