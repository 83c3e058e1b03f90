package upstream

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/flightrec/flightrec/gateway/confine"
	"github.com/flightrec/flightrec/internal/config"
)

// exitGrace is how long a child has to exit after its input closes, and again
// after SIGTERM.
const exitGrace = time.Second

// guardScript leads the process group of a child that is not confined. It reads a pipe that only the
// gateway holds, so however the gateway ends, the read returns and the whole
// group is killed. A parent-death signal alone would miss what npx or uvx start.
const guardScript = `trap '' TERM INT HUP; read _; kill -s KILL 0`

// process is a server's child process and everything that it starts.
type process struct {
	stdin, stdout, stderr *os.File
	group                 int
	confined              *confine.Child // nil under `confine: false`
	// removeOutput clears the process's own folder for output, if it has one.
	removeOutput func()
	// exited is closed once the group is gone and state is set.
	exited chan struct{}
	state  *os.ProcessState
}

func startProcess(cfg config.Server, env map[string]string, sandbox *confine.Sandbox) (*process, error) {
	// exec would blame the program.
	if _, err := os.Stat(cfg.Cwd); cfg.Cwd != "" && err != nil {
		return nil, fmt.Errorf("cwd: %w", err)
	}
	removeOutput := isolatePlaywright(cfg, env)
	cmd := exec.Command(findCommand(cfg.Command, env["PATH"]), cfg.Args...) //nolint:noctx // stop ends it
	cmd.Dir, cmd.Env = cfg.Cwd, []string{}
	for name, value := range env {
		cmd.Env = append(cmd.Env, name+"="+value)
	}

	// Pipes of our own, because exec's are closed by Wait before they are drained.
	childIn, stdin, errIn := os.Pipe()
	stdout, childOut, errOut := os.Pipe()
	stderr, childErr, errErr := os.Pipe()
	defer closeAll(childIn, childOut, childErr)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = childIn, childOut, childErr

	p := &process{stdin: stdin, stdout: stdout, stderr: stderr, removeOutput: removeOutput, exited: make(chan struct{})}
	err := errors.Join(errIn, errOut, errErr)
	if err == nil && cfg.Confined() {
		err = p.startConfined(cmd, sandbox)
	} else if err == nil {
		started := make(chan error)
		go p.run(cmd, started)
		err = <-started
	}
	if err != nil {
		closeAll(stdin, stdout, stderr)
		removeOutput()
		return nil, err
	}
	return p, nil
}

func (p *process) startConfined(cmd *exec.Cmd, sandbox *confine.Sandbox) (err error) {
	p.confined, err = sandbox.Start(cmd)
	if errors.As(err, new(confine.UnavailableError)) {
		return advisedError{adviceConfine, err}
	} else if err != nil {
		return err
	}
	p.group = p.confined.Group()
	go func() {
		defer close(p.exited)
		p.finish(p.confined.Wait())
	}()
	return nil
}

// checkConfined returns nil if the process may be given work.
func (p *process) checkConfined() error {
	if p.confined == nil {
		return nil
	}
	return p.confined.Check()
}

// run starts a process that is not confined, and waits for it.
func (p *process) run(cmd *exec.Cmd, started chan<- error) {
	// Linux sends the parent-death signal when the starting thread ends.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	defer close(p.exited)

	guard := exec.Command("/bin/sh", "-c", guardScript) //nolint:noctx // ends with its pipe
	guard.Env, guard.SysProcAttr = []string{}, &syscall.SysProcAttr{Setpgid: true}
	// An image without a shell has no guard, and its child leads the group itself.
	if lifeline, err := guard.StdinPipe(); err == nil && guard.Start() == nil {
		p.group = guard.Process.Pid
		defer func() {
			_ = lifeline.Close()
			_ = guard.Wait() // it is always killed
		}()
	}
	cmd.SysProcAttr = childAttributes(p.group)
	if err := cmd.Start(); err != nil {
		started <- err
		return
	}
	if p.group == 0 {
		p.group = cmd.Process.Pid
	}
	started <- nil
	_ = cmd.Wait() // state says how it ended
	p.finish(cmd.ProcessState)
}

func (p *process) finish(state *os.ProcessState) {
	p.state = state
	_ = syscall.Kill(-p.group, syscall.SIGKILL)
	p.removeOutput()
	// A daemon that left the group may hold the pipes open for ever.
	deadline := time.Now().Add(exitGrace)
	for _, pipe := range []*os.File{p.stdin, p.stdout, p.stderr} {
		_ = pipe.SetDeadline(deadline)
	}
}

func (p *process) exitsWithin(d time.Duration) bool {
	select {
	case <-p.exited:
		return true
	case <-time.After(d):
		return false
	}
}

// fate says why a pipe broke: the exit status, if the process is gone.
func (p *process) fate(symptom string) error {
	if p.exitsWithin(exitGrace) {
		return fmt.Errorf("%w ended: %s", errProcess, p.state)
	}
	return fmt.Errorf("%w %s", errProcess, symptom)
}

// stop closes the input, as the protocol asks, and then insists. The readers of
// stdout and stderr close those when they have drained them.
func (p *process) stop() {
	closeAll(p.stdin)
	if p.exitsWithin(exitGrace) {
		return
	}
	_ = syscall.Kill(-p.group, syscall.SIGTERM)
	if p.exitsWithin(exitGrace) {
		return
	}
	if p.confined != nil {
		p.confined.Kill()
		if p.exitsWithin(exitGrace) {
			return
		}
	}
	_ = syscall.Kill(-p.group, syscall.SIGKILL)
	<-p.exited
}

// childEnv is the configured variables, over the few of the gateway's own that a
// program needs to run and that hold no secret.
func childEnv(cfg config.Server, agent string) map[string]string {
	env := map[string]string{}
	for _, name := range []string{"PATH", "HOME", "USER", "LOGNAME", "LANG", "LC_ALL", "TZ", "TMPDIR"} {
		if value, ok := os.LookupEnv(name); ok {
			env[name] = value
		}
	}
	maps.Copy(env, cfg.Env)
	maps.Copy(env, cfg.Agents[agent].Env)
	return env
}

// findCommand looks in the child's PATH, where exec would look in the gateway's.
func findCommand(command, path string) string {
	if strings.ContainsRune(command, filepath.Separator) {
		return command
	}
	for _, dir := range filepath.SplitList(path) {
		if found, err := exec.LookPath(filepath.Join(dir, command)); err == nil && filepath.IsAbs(dir) {
			return found
		}
	}
	return command
}

func closeAll(files ...*os.File) {
	for _, f := range files {
		_ = f.Close() // pipes have nothing to flush
	}
}
