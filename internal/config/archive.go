package config

import (
	"cmp"
	"net/url"
	"path/filepath"
	"time"

	"github.com/flightrec/flightrec/internal/clock"
)

// Archive says where old events go, and when.
type Archive struct {
	// URL is s3://BUCKET/PREFIX or file:///DIRECTORY.
	URL   string        `yaml:"url"`
	After time.Duration `yaml:"after"`
}

// Age is how old an event is when it is archived.
func (a *Archive) Age() time.Duration { return cmp.Or(a.After, 30*clock.Day) }

// Dir returns the archive's directory, or "" if it is not in one.
func (a *Archive) Dir() string {
	if a == nil {
		return ""
	}
	if u, err := url.Parse(a.URL); err == nil && u.Scheme == "file" && u.Host == "" && filepath.IsAbs(u.Path) {
		return filepath.Clean(u.Path)
	}
	return ""
}

func (s *source) checkArchive(a *Archive) {
	if a == nil || a.Dir() != "" {
		return
	}
	if u, err := url.Parse(a.URL); err != nil || u.Scheme != "s3" || u.Host == "" || u.User != nil {
		s.fail("archive.url", "write s3://BUCKET/PREFIX, or file:///DIRECTORY with three slashes; credentials go in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	} else {
		s.checkURL("archive.url", u.Query().Get("endpoint"))
	}
}
