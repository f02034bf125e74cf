package examples

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/ebbctl/ebbctl/plant/problem"
)

func TestEachExampleLoadsFromItsOwnFiles(t *testing.T) {
	list := List()
	if len(list) < 13 {
		t.Fatalf("only %d examples", len(list))
	}
	for _, e := range list {
		dir := t.TempDir()
		for _, f := range e.Files {
			if err := os.WriteFile(filepath.Join(dir, f.Name), f.Data, 0o600); err != nil {
				t.Fatal(err)
			}
		}
		p, err := problem.Load(filepath.Join(dir, e.Files[0].Name))
		if err != nil {
			t.Fatal(err)
		}
		if p.Name != e.Name || !strings.HasSuffix(e.Summary, ".") {
			t.Errorf("example %q has the name %q and the summary %q", e.Name, p.Name, e.Summary)
		}
	}
}

func TestFind(t *testing.T) {
	if e, err := Find("transport-linear"); err != nil || len(e.Files) != 2 {
		t.Errorf("got %d files, %v", len(e.Files), err)
	}
	if _, err := Find("pendlum"); err == nil || !strings.Contains(err.Error(), `did you mean "pendulum"`) {
		t.Errorf("got %v", err)
	}
}
