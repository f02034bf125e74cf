package endtoend

import (
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var everyPage = flag.Bool("every-page", false, "also run the commands of the pages that take long")

// quickPages take a few seconds in all.
var quickPages = []string{"docs/commands.md", "docs/fit.md"}

var (
	exampleFile  = regexp.MustCompile(`\s([\w-]+)\.(?:rig\.)?(toml|policy)\b`)
	usesCheckout = regexp.MustCompile(`(?m)^(make|go) | examples/`)
)

func TestCommandsRun(t *testing.T) {
	for _, p := range manual(t) {
		t.Run(filepath.Base(p.name), func(t *testing.T) {
			script := must(p.script())(t)
			switch {
			case script == "":
				return
			case testing.Short() || !*everyPage && !slices.Contains(quickPages, p.name):
				t.Skip("make manual runs it")
			}
			dir := t.TempDir()
			if usesCheckout.MatchString(script) {
				for _, name := range must(sources())(t) {
					copyFile(t, filepath.Join(dir, name), filepath.Join(root, name))
				}
			}
			supplyExamples(t, dir, script)
			printed, err := runScript(t, p.name, script, dir)
			if t.Log(printed); err != nil {
				t.Error(err)
			}
		})
	}
}

// supplyExamples gives dir the files of the built-in examples that a script uses and does
// not make. Each is trained once, for all pages.
func supplyExamples(t *testing.T, dir, script string) {
	t.Helper()
	for _, match := range exampleFile.FindAllStringSubmatch(script, -1) {
		name, policy := match[1], match[1]+".policy"
		if must(fs.Glob(checkout, "examples/*/"+name+".toml"))(t) == nil || strings.Contains(script, "ebbctl new "+name) {
			continue
		}
		output(t, dir, "ebbctl", "new", name)
		if match[2] != "policy" || strings.Contains(script, name+".toml -o "+policy) {
			continue
		}
		trained := filepath.Join(shared, policy)
		if _, err := os.Stat(trained); err != nil {
			output(t, dir, "ebbctl", "train", name+".toml", "-o", trained)
		}
		copyFile(t, filepath.Join(dir, policy), trained)
	}
}

func copyFile(t *testing.T, to, from string) {
	t.Helper()
	err := os.MkdirAll(filepath.Dir(to), 0o755)
	if err == nil {
		err = os.WriteFile(to, must(os.ReadFile(from))(t), must(os.Stat(from))(t).Mode())
	}
	if err != nil {
		t.Fatal(err)
	}
}
