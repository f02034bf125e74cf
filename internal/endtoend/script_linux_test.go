package endtoend

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
)

var (
	excuse       = regexp.MustCompile(`#.*\b(needs (a Pi|root|the network)|takes minutes)\b`)
	fileName     = regexp.MustCompile(`^# ([\w./-]+\.(toml|csv))$`)
	ours         = regexp.MustCompile(`^(\$ )?ebb(ctl|run) [a-z]+\b[^:]`)
	beyondFolder = regexp.MustCompile(`\b(sudo|ssh|scp|apt|apt-get|systemctl|micromamba|curl)\b`)
	wired        = regexp.MustCompile(`ebbrun (doctor|safe|run .*--rig)|--drive-motors`)
	unwired      = regexp.MustCompile(`--emulate|--link`)
)

// prelude stops a script at the first failure, and makes wait notice one in the background.
const prelude = `set -eEu -o pipefail; trap 'echo "$0:$LINENO: exit status $?"' ERR; started=(); ` +
	`wait() { for at in "${!started[@]}"; do builtin wait "${started[at]}" || { echo "$0:$at: exit status $?"; exit 1; }; done; started=(); }; `

// script returns the page's shell blocks as one bash script, with the page's line numbers,
// or "" if there is nothing to run. A block that begins with a file's name writes that file.
func (p page) script() (string, error) {
	var (
		lines         = make([]string, len(p.lines))
		faults        []error
		excused, runs bool
		writing       bool
	)
	for i, l := range p.lines {
		text, _, _ := strings.Cut(l.text, "# ")
		text = strings.TrimSpace(text)
		switch {
		case writing && l.language == "":
			lines[i], writing = "END", false
		case writing:
			lines[i] = l.text
		case l.language == "":
			excused = false
		case l.language != "sh" && p.lines[i-1].language == "" && fileName.MatchString(l.text):
			lines[i], writing = fmt.Sprintf("install -D -m 644 /dev/stdin %s <<'END'", l.text[2:]), true
		case l.language != "sh":
			if ours.MatchString(l.text) {
				faults = append(faults, fmt.Errorf("%s: commands are tested only in a block that is marked sh", l.place))
			}
		case excused || excuse.MatchString(l.text):
			excused = excused || text == ""
		case beyondFolder.MatchString(text) || wired.MatchString(text) && !unwired.MatchString(text):
			faults = append(faults, fmt.Errorf("%s: a test must not run this; say in a comment that it needs a Pi, root or the network", l.place))
		case strings.HasSuffix(text, "&"):
			lines[i], runs = text+" started[LINENO]=$!", true
		case text != "":
			lines[i], runs = l.text, true
		}
	}
	if !runs || faults != nil {
		return "", errors.Join(faults...)
	}
	return prelude + strings.Join(lines, "\n") + "\nwait\n", nil
}

// runScript runs it in dir, with the fresh programs, and returns all that it printed.
// Its sockets, caches and installed programs are its own, and its port 9000 is a free one.
func runScript(t *testing.T, name, script, dir string) (string, error) {
	t.Helper()
	port := must(net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}))(t)
	script = strings.ReplaceAll(script, ":9000", fmt.Sprint(":", port.LocalAddr().(*net.UDPAddr).Port))
	_ = port.Close()

	own := must(os.MkdirTemp(shared, ""))(t) //nolint:usetesting // t.TempDir is too long for a socket's path
	printed := must(os.Create(filepath.Join(own, "printed")))(t)
	defer printed.Close() //nolint:errcheck // only the script writes to it
	goCache := strings.TrimSpace(string(must(exec.Command("go", "env", "GOCACHE").Output())(t)))
	cmd := exec.CommandContext(t.Context(), "bash", "-c", script, name)
	cmd.Dir, cmd.Stdout, cmd.Stderr = dir, printed, printed
	cmd.Env = append(cmd.Environ(), "EBBRUN_SOCKETS="+own, "XDG_CACHE_HOME="+own, "GOCACHE="+goCache, "GOBIN="+own,
		"PATH="+strings.Join([]string{own, must(programs())(t), os.Getenv("PATH")}, ":"))
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	err := cmd.Run()
	if cmd.Process != nil {
		_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGTERM) // what a failure left in the background
	}
	return string(must(os.ReadFile(printed.Name()))(t)), err
}

func TestScriptsFailWhereTheyShould(t *testing.T) {
	for text, want := range map[string]string{
		"~sh\ntrue\nfalse\ntrue\n~":                              "page:3: exit status 1",
		"~sh\nfalse | true\n~":                                   "page:2: exit status 1",
		"~sh\n(exit 3) & # later\nsleep 0.1\n~":                  "page:2: exit status 3",
		"~sh\n# needs a Pi\nexit 4\n~\n\n  ~sh\n  (exit 5)\n  ~": "page:7: exit status 5",
		"~sh\nexit 4 # needs root\n(exit 5)\n~":                  "page:3: exit status 5",
		"~toml\n# a/b.toml\nx = '$y'\n~\n~sh\ncat a/*; false\n~": "x = '$y'\npage:6",
		"~sh\nebbrun run a.policy --rig a.rig.toml\n~":           "page:2: a test must not run this",
		"~\nebbctl new pendulum\n~":                              "page:2: commands are tested only",
	} {
		script, err := parsePage("page", strings.ReplaceAll(text, "~", "```")).script()
		var printed string
		if err == nil {
			printed, err = runScript(t, "page", script, t.TempDir())
		}
		if err == nil || !strings.Contains(printed+err.Error(), want) {
			t.Errorf("%q: got %q and %v, want %q", text, printed, err, want)
		}
	}
}
