//go:build faults && linux

package faults

import (
	"os"
	"slices"
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/test/faults/checker"
)

func TestStreamDeletedAndMadeAgain(t *testing.T) {
	c := newCluster(t, setup{})
	stop := c.load(lightRate)
	c.awaitCalls(50)
	// First under a recorder that is reading it.
	c.must(c.js.DeleteStream(t.Context(), stream.StreamName))
	c.awaitCalls(50)
	c.until("the interruption to be recorded", func() bool { return len(c.search("stream_interrupted")) > 0 })

	// Then with events on it that no recorder has read.
	c.must(c.database.stop())
	c.awaitCalls(50)
	c.must(c.js.DeleteStream(t.Context(), stream.StreamName))
	c.awaitCalls(50)
	c.must(c.database.start())
	c.awaitCalls(50)
	stop()
	c.finish(aftermath{destroyed: true, alarms: []string{"stream_interrupted"}})
	c.wantWarning("the log lacks")
	if found := c.search("stream_interrupted"); len(found) != 2 {
		t.Errorf("two interruptions are recorded as %v", found)
	}
}

func TestNATSStoreWiped(t *testing.T) {
	c := newCluster(t, setup{})
	used, _ := c.approved()
	c.awaitAnswer(c.gateways[0], used, checker.OK)
	// The log will never learn of this use.
	usedUnseen, id := c.approved()
	c.awaitShared(id)
	for _, recorder := range c.recorders {
		c.must(recorder.stop())
	}
	c.awaitAnswer(c.gateways[0], usedUnseen, checker.OK)

	// A gateway that starts on the empty store has never seen the pinned descriptor.
	fresh := c.gateways[2]
	fresh.kill()
	for _, server := range c.servers {
		server.kill()
	}
	for _, server := range c.servers {
		c.must(os.RemoveAll(c.natsStore(server.name)))
	}
	c.tools.changed.Store(true)
	c.must(startAll(c.servers...))
	c.until("the new gateway to answer", func() bool {
		if fresh.last.ended() {
			c.must(fresh.launch())
		}
		a := c.call(fresh.last, allowed())
		if a.code == checker.OK {
			t.Fatal("a changed descriptor was trusted while no recorder ran")
		}
		return a.code == "audit_unavailable" && strings.Contains(a.text, "has not yet learned which tools are pinned")
	})

	c.must(startAll(c.nodes...))
	passed := c.ledger.count(checker.OK)
	for _, gateway := range c.gateways {
		c.awaitAnswer(gateway, allowed(), "descriptor_changed")
		c.awaitAnswer(gateway, used, "approval_required")
		c.awaitAnswer(gateway, usedUnseen, "approval_required")
	}
	if c.ledger.count(checker.OK) != passed {
		t.Error("a changed descriptor, or a used approval, let a call through")
	}
	refund, _ := c.approved()
	c.awaitAnswer(fresh, refund, checker.OK)
	c.tools.changed.Store(false)
	c.finish(aftermath{destroyed: true, alarms: []string{"stream_interrupted", "descriptor_changed"}})
}

func TestUndecodableAndNewerEvents(t *testing.T) {
	c := newCluster(t, setup{})
	stop := c.load(lightRate)
	encode := func(m proto.Message) []byte {
		data, err := proto.Marshal(m)
		c.must(err)
		return data
	}
	newField := protowire.AppendString(protowire.AppendTag(nil, 9999, protowire.BytesType), "from a later version")
	newer := slices.Concat(encode(&pb.Event{Kind: "tool_teleported", Agent: "agent0"}), newField)
	for _, message := range [][]byte{
		[]byte("\xff\xff not protobuf"),
		encode(&pb.Batch{Envelopes: []*pb.Envelope{{Source: "later", Counter: 1, Body: []byte("\xff\x00")}}}),
		slices.Concat(encode(&pb.Batch{Envelopes: []*pb.Envelope{{Source: "later", Counter: 2, Body: newer}}}), newField),
	} {
		_, err := c.js.Publish(t.Context(), stream.SubjectGateway, message)
		c.must(err)
		c.awaitCalls(20)
	}
	// The next recorder reads them back as it takes over.
	ingester, err := c.ingester()
	c.must(err)
	c.must(kill(ingester, 0))
	stop()

	log := c.finish(aftermath{alarms: []string{"unreadable"}}).Events
	c.wantEveryCallAnswered()
	c.wantWarning("2 events of kind unreadable")
	c.wantWarning(`"tool_teleported", which this version does not know`)
	if found := c.search("unreadable"); len(found) != 2 || found[1].GetPayload() != `\xff\xff not protobuf` {
		t.Errorf("the undecodable message was kept as %v", found)
	}
	if !slices.ContainsFunc(log, func(e checker.Event) bool { return e.Kind == "tool_teleported" }) {
		t.Error("the newer event was not kept")
	}
}
