package index

import (
	"math"
	"sync"

	"github.com/hashicorp/golang-lru/v2/simplelru"

	"github.com/flightrec/flightrec/recorder/log/filter"
)

// cache keeps the pieces that were used last, up to a size. Most queries read the few
// high nodes, so a sweep over the many low ones cannot take their share of it.
type cache struct {
	mu        sync.Mutex
	high, low tier
	most      int // bytes
}

// tier holds pieces in the order of their use.
type tier struct {
	*simplelru.LRU[cacheKey, *piece]
	bytes int
}

// cacheKey names a part or, with a condition's name, its selection from that part.
type cacheKey struct {
	Key
	condition filter.Name
}

func newCache(bytes int) *cache {
	c := &cache{most: bytes}
	for _, s := range []*tier{&c.high, &c.low} {
		s.LRU, _ = simplelru.NewLRU(math.MaxInt, func(_ cacheKey, p *piece) { s.bytes -= p.size() })
	}
	return c
}

func (c *cache) tierOf(key cacheKey) *tier {
	// These of level 1 are small, and each saves a long read.
	guides := key.Part == slotHeader || key.Part == slotSketch || key.condition != filter.Name{} ||
		key.Part.table() == valuesTable && key.Part.slot() >= slotAdded
	if key.Node.Level >= 2 || key.Node.Level == 1 && guides {
		return &c.high
	}
	return &c.low
}

func (c *cache) get(key cacheKey) *piece {
	c.mu.Lock()
	defer c.mu.Unlock()
	p, _ := c.tierOf(key).Get(key)
	return p
}

func (c *cache) add(key cacheKey, p *piece) {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := c.tierOf(key)
	s.Remove(key)
	s.Add(key, p)
	s.bytes += p.size()
	for c.high.bytes+c.low.bytes > c.most {
		if c.high.bytes > c.most*3/4 {
			c.high.RemoveOldest()
		} else {
			c.low.RemoveOldest()
		}
	}
}
