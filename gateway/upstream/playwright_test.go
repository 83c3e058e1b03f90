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
	expect.NoError(t, os.Mkdir(left, 0o700))
	expect.NoError(t, os.WriteFile(filepath.Join(left, "page-1.yml"), nil, 0o600))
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

func TestADownloadOutlastsItsChild(t *testing.T) {
	t.Setenv("TMPDIR", t.TempDir())
	env := map[string]string{}
	remove := isolatePlaywright(config.Server{}, env)
	folder := env["PLAYWRIGHT_MCP_OUTPUT_DIR"]
	for _, name := range []string{"page-1.yml", "console-1.log", "invoice.pdf"} {
		expect.NoError(t, os.WriteFile(filepath.Join(folder, name), nil, 0o600))
	}
	remove()
	removeLeftOutput()
	if got := expect.Value(os.ReadDir(folder))(t); len(got) != 1 || got[0].Name() != "invoice.pdf" {
		t.Errorf("the child leaves %v", got)
	}
}
