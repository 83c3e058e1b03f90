package confine

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
)

// Sandbox starts programs, and keeps the paths out of their reach for as long as they run.
type Sandbox struct {
	logger   *slog.Logger
	methods  []method
	fellBack sync.Once

	mu       sync.Mutex
	paths    Paths
	plan     plan
	version  int
	changes  *changes // nil until the first program starts
	children map[*Child]bool
}

// New returns a Sandbox that costs nothing until it starts a program.
func New(paths Paths, logger *slog.Logger) *Sandbox {
	return &Sandbox{logger: logger, methods: methods(), paths: paths, children: map[*Child]bool{}}
}

// Close stops following the files. Call it once the programs have ended.
func (s *Sandbox) Close() {
	if s.changes != nil {
		s.changes.close()
	}
}

// Protect replaces the paths, also for the programs that are running.
func (s *Sandbox) Protect(paths Paths) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.paths = paths
	if s.changes != nil {
		s.replan()
	}
}

// Start runs the Path of cmd with its Args, Env and Dir. Its standard streams must be files.
func (s *Sandbox) Start(cmd *exec.Cmd) (*Child, error) {
	if cmd.Err != nil {
		return nil, cmd.Err
	}
	p, version, err := s.current()
	if err == nil {
		err = p.checkLinks()
	}
	if err != nil {
		return nil, UnavailableError{err}
	}
	folders := p.ownFolders(places(cmd))
	child, err := s.startWarden(cmd, p.with(folders))
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	child.sandbox, child.folders = s, folders
	s.children[child] = true
	if s.version != version {
		child.update(s.plan)
	}
	return child, nil
}

// startWarden tries each method, best first.
func (s *Sandbox) startWarden(cmd *exec.Cmd, p plan) (*Child, error) {
	var failures []string
	for _, method := range s.methods {
		child, err := startChild(cmd, method, p)
		if errors.As(err, new(UnavailableError)) {
			failures = append(failures, fmt.Sprintf("%s: %v", method, err))
			continue
		}
		if dir, _ := filepath.Abs(cmd.Dir); err == nil && failures != nil && p.Fixed[dir] {
			s.fellBack.Do(func() {
				s.logger.Warn("a server cannot add or replace files in its working folder, since flightrec's own lie below it: move them, or set the server's cwd",
					"folder", dir, "method", method, "because", failures[0])
			})
		}
		return child, err
	}
	return nil, UnavailableError{errors.New(strings.Join(failures, "; "))}
}

// places lists the paths that a program may have been told to work in.
func places(cmd *exec.Cmd) []string {
	dir, _ := filepath.Abs(cmd.Dir)
	list := []string{dir, os.TempDir()}
	for _, word := range slices.Concat(cmd.Args, cmd.Env) {
		if _, value, found := strings.Cut(word, "="); found {
			word = value
		}
		if !filepath.IsAbs(word) {
			word = filepath.Join(dir, word)
		}
		if info, err := os.Stat(word); err == nil && info.IsDir() {
			list = append(list, word)
		}
	}
	return list
}

func (s *Sandbox) current() (plan, int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changes == nil {
		var err error
		if s.changes, err = watchChanges(s.catchUp); err != nil {
			return plan{}, 0, err
		}
	}
	s.replan()
	return s.plan, s.version, s.changes.err
}

// catchUp returns once every program is kept from the files as they now are.
func (s *Sandbox) catchUp() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.changes.pending() {
		s.replan()
	}
}

func (s *Sandbox) replan() {
	// A folder may have changed before it was watched, so a new one asks for another look.
	s.plan = newPlan(s.paths)
	for s.changes.follow(s.plan) {
		s.plan = newPlan(s.paths)
	}
	s.version++
	var updates sync.WaitGroup
	for child := range s.children {
		updates.Go(func() { child.update(s.plan) })
	}
	updates.Wait()
}

// Check is for just before the program is given work. It returns nil once the program is
// kept from every file that has been replaced until now.
func (c *Child) Check() error {
	s := c.sandbox
	s.catchUp()
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.lost != nil {
		return c.lost
	}
	return s.changes.err
}
