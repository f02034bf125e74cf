package endtoend

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
)

// shared is a folder that outlasts each test, for the programs and the trained examples.
var shared string

func TestMain(m *testing.M) {
	var err error
	if shared, err = os.MkdirTemp("", "endtoend"); err != nil {
		panic(err)
	}
	defer os.RemoveAll(shared) //nolint:errcheck // it is temporary
	m.Run()
}

// programs builds both, and returns their folder.
var programs = sync.OnceValues(func() (string, error) {
	bin := filepath.Join(shared, "bin")
	if out, err := exec.Command("go", "build", "-C", root, "-o", bin+"/", "./cmd/...").CombinedOutput(); err != nil {
		return "", fmt.Errorf("go build: %w\n%s", err, out)
	}
	return bin, nil
})

// output runs one of the programs in a folder.
func output(t *testing.T, dir, program string, args ...string) string {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), filepath.Join(must(programs())(t), program), args...)
	cmd.Dir = dir
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, out)
	}
	return string(out)
}
