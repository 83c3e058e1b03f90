package upstream

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/flightrec/flightrec/internal/config"
)

// The settings with which an operator chooses where Playwright keeps its state.
var (
	profileSetting = regexp.MustCompile(`(?i)^(--|PLAYWRIGHT_MCP_)(isolated|user.data.dir|config|cdp.endpoint|extension)(=|$)`)
	outputSetting  = regexp.MustCompile(`(?i)^(--|PLAYWRIGHT_MCP_)(output.dir|config)(=|$)`)
)

// isolatePlaywright adds to a child's variables what keeps agents' browsers apart. Separate
// processes would still keep their cookies in one profile, and save each page, with what was
// typed into it, in one folder. It returns the folder that it made instead, if it made one.
func isolatePlaywright(cfg config.Server, env map[string]string) (output string) {
	if cfg.Isolation == config.IsolationShared {
		return ""
	}
	settings := slices.AppendSeq(slices.Clone(cfg.Args), maps.Keys(env))
	if !slices.ContainsFunc(settings, profileSetting.MatchString) {
		env["PLAYWRIGHT_MCP_ISOLATED"] = "true"
	}
	if slices.ContainsFunc(settings, outputSetting.MatchString) {
		return ""
	}
	output = filepath.Join(os.TempDir(), "flightrec-output-"+rand.Text())
	_ = os.Mkdir(output, 0o700) // Only Playwright needs it, and says so if it is missing.
	env["PLAYWRIGHT_MCP_OUTPUT_DIR"] = output
	return output
}
