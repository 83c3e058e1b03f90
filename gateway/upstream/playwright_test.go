package upstream

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/flightrec/flightrec/internal/config"
	"github.com/flightrec/flightrec/internal/expect"
)

func TestSavedPagesEndWithTheirChildOrAtTheNextStart(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	left, env := filepath.Join(os.TempDir(), outputPrefix+"killed"), map[string]string{}
	expect.NoError(t, os.MkdirAll(filepath.Join(left, "page"), 0o700))
	remove := isolatePlaywright(config.Server{}, env)
	folders := func() []string { return expect.Value(filepath.Glob(filepath.Join(os.TempDir(), "*")))(t) }

	removeLeftOutput()
	if got := folders(); len(got) != 1 || got[0] != env["PLAYWRIGHT_MCP_OUTPUT_DIR"] {
		t.Errorf("a start leaves %s", got)
	}
	remove()
	if got := folders(); len(got) != 0 {
		t.Errorf("the child leaves %s", got)
	}
}
