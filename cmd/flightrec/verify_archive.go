package main

import (
	"context"
	"fmt"

	"github.com/flightrec/flightrec/recorder/log/archive"
	"github.com/flightrec/flightrec/recorder/proof/manifest"
)

func (v *verification) archive(ctx context.Context) error {
	if len(v.options.Trust) == 0 {
		return usagef("--archive needs --key: the log's public key, which flightrec key show prints")
	}
	bucket, err := archive.Open(ctx, v.archiveURL)
	if err != nil {
		return usageError{err}
	}
	defer bucket.Close()
	report, err := manifest.Verify(ctx, bucket, v.options.Trust, v.options.Progress)
	if err != nil {
		return fmt.Errorf("the archive is not verified: %w", err)
	}
	ok := len(report.Problems) == 0
	if !v.json {
		if report.Unfinished {
			v.say("note: one more segment has been begun. Its events are still in Postgres.")
		}
		for _, problem := range report.Problems {
			v.say("problem: %s", problem)
		}
		switch {
		case ok && report.Events == 0:
			v.say("OK: the archive holds no events. None has been archived, or retention has removed them all.")
		case ok:
			v.say("OK: all %d archived events verify, from position %d to %d. The payloads of %d were erased or have expired.",
				report.Events, report.First, report.Last, report.RemovedPayloads)
		default:
			v.say("FAILED: the archive does not verify.")
		}
	}
	return v.verdict(ok, struct {
		OK bool `json:"ok"`
		*manifest.Report
	}{ok, report})
}
