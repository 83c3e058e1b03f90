package pins

import (
	"bytes"
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"
	"google.golang.org/protobuf/proto"

	pb "github.com/flightrec/flightrec/api/flightrec/v1"
	"github.com/flightrec/flightrec/internal/seal"
	"github.com/flightrec/flightrec/internal/stream"
	"github.com/flightrec/flightrec/internal/stream/bucket"
)

// Bucket is written by the recorder and only read by gateways.
const Bucket = "flightrec_pins"

// indexKey sorts after every serverKey, so it is written last.
const indexKey = "whole"

// SealingKeyName holds the recorders' public key for package seal. It is in this bucket
// because gateways cannot write here, and because no tool can be called before it is read.
const SealingKeyName = "sealing-key"

func serverKey(server string) string { return "server-" + hex.EncodeToString([]byte(server)) }

// ReasonChanged is the reason of a call that is refused because its tool has changed.
const ReasonChanged = "the server's descriptor of this tool is not the pinned one"

// Settings are one server's choices.
type Settings struct {
	// RecordOnly lets calls go on after a change (`on_change: record`).
	RecordOnly bool
	// AcceptFirst pins nothing at first contact: every tool waits for a user.
	AcceptFirst bool
}

// Options configure a Catalog.
type Options struct {
	JetStream jetstream.JetStream
	Publisher *stream.Publisher
	// Servers names every configured server. The pins of any other are not served.
	Servers map[string]Settings
	// OnValues, if set, sees the bucket's values just before the catalog does.
	OnValues func(map[string][]byte)
	Logger   *slog.Logger
}

// Catalog is a gateway's view of the pins. It keeps serving what it has read while
// the recorder, the bucket or a server is away.
type Catalog struct {
	publisher *stream.Publisher
	snapshot  atomic.Pointer[Snapshot]
	sealing   atomic.Pointer[seal.PublicKey]
	cancel    context.CancelFunc
	stopped   chan struct{}

	mu      sync.Mutex
	servers map[string]*server
	index   *pb.PinIndex // nil until a recorder has written the whole bucket
	ready   bool
}

// NewCatalog starts following the bucket, which need not exist yet. Close ends it.
func NewCatalog(options Options) *Catalog {
	logger := cmp.Or(options.Logger, slog.New(slog.DiscardHandler))
	ctx, cancel := context.WithCancel(context.Background())
	c := &Catalog{publisher: options.Publisher, cancel: cancel, stopped: make(chan struct{}), servers: map[string]*server{}}
	for name, settings := range options.Servers {
		c.servers[name] = newServer(name, settings, logger)
	}
	c.snapshot.Store(newSnapshot(map[string]*serverTools{}))
	go func() {
		defer close(c.stopped)
		bucket.Follow(ctx, options.JetStream, Bucket, logger, func(values map[string][]byte) {
			if options.OnValues != nil {
				options.OnValues(values)
			}
			c.apply(values)
		})
	}()
	return c
}

// Close stops following the bucket.
func (c *Catalog) Close() {
	c.cancel()
	<-c.stopped
}

// Snapshot returns the pinned tools. It takes no lock.
func (c *Catalog) Snapshot() *Snapshot { return c.snapshot.Load() }

// Loaded reports whether a bucket that a recorder had finished writing has been read.
func (c *Catalog) Loaded() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.index != nil
}

// Awaits reports whether a server's first pins are yet to come, so that the lack of one says nothing.
func (c *Catalog) Awaits(server string) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.servers[server]
	return s != nil && (c.unread(s) || s.awaitsPins() || s.pins == nil && !s.settings.AcceptFirst)
}

// unread reports whether the bucket may say more of a server than has been read.
func (c *Catalog) unread(s *server) bool {
	return s.pins == nil && (c.index == nil || slices.Contains(c.index.GetServers(), s.name))
}

// SealingKey returns the newest key that a recorder has published, or nil.
func (c *Catalog) SealingKey() *seal.PublicKey { return c.sealing.Load() }

// Observe takes a server's whole tool list, each entry as the server sent it. Call
// it after every listing, changed or not, and before a new connection takes calls:
// any change is enforced by the time it returns. It does not wait for NATS.
func (c *Catalog) Observe(server string, tools [][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.servers[server]
	if s == nil {
		return
	}
	// A grace may have ended since the last listing.
	varies := slices.ContainsFunc(c.Snapshot().ServerTools(server), func(t *Tool) bool { return t.OutputVaries })
	if s.observe(tools) || varies {
		c.refresh(s)
	}
	c.report(s)
}

// Ready returns nil once the bucket has been read and the first list of every
// server observed so far is in it. It then stays nil: a server that first answers
// while the recorder is down must not take every replica out of service.
func (c *Catalog) Ready() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ready {
		return nil
	}
	if c.index == nil {
		return errors.New("no recorder has written the descriptor pins yet")
	}
	for _, name := range slices.Sorted(maps.Keys(c.servers)) {
		if s := c.servers[name]; s.awaitsPins() || c.unread(s) {
			return fmt.Errorf("the recorder has not yet pinned the tools of %s", name)
		}
	}
	c.ready = true
	return nil
}

// apply takes values from the bucket. Pins are only ever replaced, never forgotten.
func (c *Catalog) apply(values map[string][]byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if key, err := seal.ParsePublicKey(values[SealingKeyName]); err == nil {
		c.sealing.Store(key)
	}
	if index := new(pb.PinIndex); values[indexKey] != nil && proto.Unmarshal(values[indexKey], index) == nil {
		c.index = index
	}
	for name, s := range c.servers {
		value := values[serverKey(name)]
		if record := new(pb.ServerPins); value != nil && proto.Unmarshal(value, record) == nil {
			s.load(record)
			c.refresh(s)
		}
		if s.unreported {
			c.report(s)
		}
	}
}

// report holds back until the bucket says what is known of the server, so that a
// missing or half-written bucket is never taken for a first contact.
func (c *Catalog) report(s *server) {
	if c.unread(s) {
		return
	}
	if records := s.report(time.Now()); len(records) > 0 {
		c.publisher.Enqueue(records...)
	}
}

func (c *Catalog) refresh(s *server) {
	old := c.snapshot.Load()
	servers := maps.Clone(old.servers)
	servers[s.name] = s.tools()
	next := newSnapshot(servers)
	same := slices.EqualFunc(old.ServerTools(s.name), next.ServerTools(s.name),
		func(a, b *Tool) bool { return bytes.Equal(a.JSON, b.JSON) && a.OutputVaries == b.OutputVaries })
	if same {
		next.superseded = old.superseded
	}
	c.snapshot.Store(next)
	if !same {
		close(old.superseded)
	}
}
