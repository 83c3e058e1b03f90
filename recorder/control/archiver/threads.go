package archiver

import (
	"os"
	"runtime"
)

// keepThreadsSpare lets more goroutines run at once than a segment's move keeps busy, unless
// GOMAXPROCS is set. While all are busy, Go looks at the network only every 10 ms, and on
// two cores ingest would wait that long for each of Postgres's answers.
func keepThreadsSpare() (undo func()) {
	const fewest = 4
	if os.Getenv("GOMAXPROCS") != "" || runtime.GOMAXPROCS(0) >= fewest {
		return func() {}
	}
	runtime.GOMAXPROCS(fewest)
	return runtime.SetDefaultGOMAXPROCS
}
