package upstream

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"

	"github.com/flightrec/flightrec/internal/config"
)

// The settings with which an operator chooses where Playwright keeps its state.
var (
	profileSetting = regexp.MustCompile(`(?i)^(--|PLAYWRIGHT_MCP_)(isolated|user.data.dir|config|cdp.endpoint|extension)(=|$)`)
	outputSetting  = regexp.MustCompile(`(?i)^(--|PLAYWRIGHT_MCP_)(output.dir|config)(=|$)`)
)

const outputPrefix = "flightrec-output-"

var savedUnasked = regexp.MustCompile(`^(page-.*\.yml|console-.*\.log)$`)

// isolatePlaywright adds to a child's variables what keeps agents' browsers apart. Separate
// processes would still keep their cookies in one profile, and save each page, with what was
// typed into it, in one folder. It makes another folder, and returns what clears that.
func isolatePlaywright(cfg config.Server, env map[string]string) (remove func()) {
	if cfg.Isolation == config.IsolationShared {
		return func() {}
	}
	settings := slices.AppendSeq(slices.Clone(cfg.Args), maps.Keys(env))
	if !slices.ContainsFunc(settings, profileSetting.MatchString) {
		env["PLAYWRIGHT_MCP_ISOLATED"] = "true"
	}
	if slices.ContainsFunc(settings, outputSetting.MatchString) {
		return func() {}
	}
	output := filepath.Join(os.TempDir(), outputPrefix+rand.Text())
	_ = os.Mkdir(output, 0o700) // Only Playwright needs it, and says so if it is missing.
	env["PLAYWRIGHT_MCP_OUTPUT_DIR"] = output
	return claim(output)
}

// claim locks a folder until this process ends, and returns what clears it. That does
// nothing if the folder is in use.
func claim(path string) (remove func()) {
	folder, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return func() {}
	}
	err = syscall.Flock(int(folder.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
	return func() {
		if err == nil {
			removeSavedPages(path)
		}
		_ = folder.Close()
	}
}

// removeSavedPages removes what Playwright saved unasked, and the folder unless it also has
// downloads or screenshots. The next start tries again after a failure.
func removeSavedPages(folder string) {
	entries, _ := os.ReadDir(folder)
	for _, entry := range entries {
		if savedUnasked.MatchString(entry.Name()) {
			_ = os.Remove(filepath.Join(folder, entry.Name()))
		}
	}
	_ = os.Remove(folder)
}

// removeLeftOutput clears the folders of gateways that were killed.
func removeLeftOutput() {
	left, _ := filepath.Glob(filepath.Join(os.TempDir(), outputPrefix+"*"))
	for _, path := range left {
		claim(path)()
	}
}
