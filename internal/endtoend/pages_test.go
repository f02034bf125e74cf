package endtoend

import (
	"cmp"
	"fmt"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"
)

const root = "../.."

var checkout = os.DirFS(root)

// sources lists the checkout's files, less what builds leave. Listing them also makes
// go test's cache depend on the programs that these tests build.
var sources = sync.OnceValues(func() (files []string, err error) {
	err = fs.WalkDir(checkout, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case entry.IsDir() && slices.Contains([]string{".git", "bin", "dist", "out"}, name):
			return fs.SkipDir
		case entry.Type().IsRegular():
			files = append(files, name)
		}
		return nil
	})
	return files, err
})

// page is the README or a page under docs/.
type page struct {
	name  string
	lines []line
}

// line is a line of a page. In a fenced block it has lost the block's indentation.
type line struct {
	place    string // "docs/fit.md:7"
	text     string
	language string // of its block: "text" if it names none, and "" outside a block or on a fence
}

func manual(t *testing.T) (pages []page) {
	t.Helper()
	for _, name := range must(sources())(t) {
		if name == "README.md" || path.Dir(name) == "docs" && path.Ext(name) == ".md" {
			pages = append(pages, parsePage(name, string(must(fs.ReadFile(checkout, name))(t))))
		}
	}
	if len(pages) < 2 {
		t.Fatalf("found only %d pages", len(pages))
	}
	return pages
}

func parsePage(name, text string) page {
	p := page{name: name}
	var indent, language string
	for i, text := range strings.Split(strings.ReplaceAll(text, "\r\n", "\n"), "\n") {
		l := line{fmt.Sprintf("%s:%d", name, i+1), strings.TrimPrefix(text, indent), language}
		if before, after, ok := strings.Cut(text, "```"); ok && strings.TrimSpace(before) == "" {
			l.text, l.language = "", ""
			if language == "" {
				indent, language = before, cmp.Or(after, "text")
			} else {
				indent, language = "", ""
			}
		}
		p.lines = append(p.lines, l)
	}
	return p
}

func must[T any](value T, err error) func(*testing.T) T {
	return func(t *testing.T) T {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
		return value
	}
}
