package main

import (
	"context"
	"os"
	"runtime"
	"runtime/debug"

	"github.com/flightrec/flightrec/internal/config"
)

// paceCollector lets the heap grow between collections by 16 MiB and a quarter of its
// size, until ctx ends, unless GOGC is set. Go's default, the heap's own size,
// collects too often under a small policy and takes too much under a large one.
func paceCollector(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	const percent = 25
	// The ballast counts as heap, but is never touched and so takes no memory.
	ballast := make([]byte, 16<<20*100/percent)
	debug.SetGCPercent(percent)
	context.AfterFunc(ctx, func() { runtime.KeepAlive(ballast) })
}

// freeAfterReloads gives back what parsing the access files took, which is many
// times the size of their policy.
func freeAfterReloads(ctx context.Context, access *config.Watcher) {
	for ctx.Err() == nil {
		changed := access.State().Changed
		debug.FreeOSMemory()
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}
