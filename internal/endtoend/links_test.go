package endtoend

import (
	"io/fs"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	codeSpan    = regexp.MustCompile("`([^`]+)`")
	linkTarget  = regexp.MustCompile(`\]\(([^)\s]+)\)`)
	heading     = regexp.MustCompile(`^#+ (.+)`)
	punctuation = regexp.MustCompile(`[^\pL\pN _-]`)
	pagePath    = regexp.MustCompile(`docs/[\w-]+\.md`)
)

// links returns the line's relative links, as paths from the root with any #anchor.
func (p page) links(l line) (targets []string) {
	if l.language != "" {
		return nil
	}
	for _, match := range linkTarget.FindAllStringSubmatch(codeSpan.ReplaceAllString(l.text, ""), -1) {
		switch target := match[1]; {
		case target[0] == '#':
			targets = append(targets, p.name+target)
		case !strings.Contains(target, "://"):
			targets = append(targets, path.Join(path.Dir(p.name), target))
		}
	}
	return targets
}

// title returns the line's text if it is a heading.
func (l line) title() string {
	if match := heading.FindStringSubmatch(l.text); match != nil && l.language == "" {
		return match[1]
	}
	return ""
}

// anchor names a heading as GitHub does.
func anchor(title string) string {
	return strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
}

func TestLinksLeadSomewhere(t *testing.T) {
	pages, anchors := manual(t), map[string]bool{}
	for _, p := range pages {
		for _, l := range p.lines {
			if l.title() != "" {
				anchors[p.name+"#"+anchor(l.title())] = true
			}
		}
	}
	for _, p := range pages {
		for _, l := range p.lines {
			for _, target := range p.links(l) {
				file, _, anchored := strings.Cut(target, "#")
				if _, err := fs.Stat(checkout, file); err != nil || anchored && !anchors[target] {
					t.Errorf("%s: there is no %s", l.place, target)
				}
			}
		}
	}
}

// Help texts, messages and comments send their readers to pages too.
func TestPagesThatSourcesNameExist(t *testing.T) {
	for _, name := range must(sources())(t) {
		for _, target := range pagePath.FindAll(must(fs.ReadFile(checkout, name))(t), -1) {
			if _, err := fs.Stat(checkout, string(target)); err != nil {
				t.Errorf("%s: there is no %s", name, target)
			}
		}
	}
}

func TestReadmeListsEveryPage(t *testing.T) {
	pages := manual(t)
	readme := pages[slices.IndexFunc(pages, func(p page) bool { return p.name == "README.md" })]
	listed := []string{readme.name}
	for _, l := range readme.lines {
		if strings.HasPrefix(l.text, "|") {
			listed = append(listed, readme.links(l)...)
		}
	}
	for _, p := range pages {
		if !slices.Contains(listed, p.name) {
			t.Errorf("the README's table lacks %s", p.name)
		}
	}
}
