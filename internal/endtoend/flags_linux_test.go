package endtoend

import (
	"io/fs"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	listedCommand = regexp.MustCompile(`(?m)^  ([a-z]+)  +\S`)
	listedFlag    = regexp.MustCompile(`(?m)^ +(?:(-\w), )?(--[\w-]+)`)
	shownFlag     = regexp.MustCompile(`(?:^|[\s\[(])(--?[a-z][\w-]*)`)
	// A command's arguments end where the shell would end them.
	shownCommand = regexp.MustCompile(`(?:^|\s|bin/)(ebb(?:ctl|run) [a-z]+)((?:[^|&;#]|\| -)*)`)
	shownTarget  = regexp.MustCompile(`^make ([a-z][\w-]*)`)
)

// commands returns the flags of each command, such as "ebbctl sim", from its help.
// A flag is its short spelling, if any, and its long one.
func commands(t *testing.T) map[string][][]string {
	t.Helper()
	found := map[string][][]string{}
	for _, program := range []string{"ebbctl", "ebbrun"} {
		for _, command := range listedCommand.FindAllStringSubmatch(output(t, "", program, "--help"), -1) {
			name := program + " " + command[1]
			for _, flag := range listedFlag.FindAllStringSubmatch(output(t, "", program, command[1], "--help"), -1) {
				found[name] = append(found[name], flag[1:])
			}
		}
	}
	if !has(found["ebbctl train"], "-o") || !has(found["ebbrun run"], "--sim") {
		t.Fatalf("the help was misread: %v", found)
	}
	return found
}

func has(flags [][]string, spelling string) bool {
	return slices.ContainsFunc(flags, func(flag []string) bool { return slices.Contains(flag, spelling) })
}

// code returns what a line shows as typed: all of it in a shell block, or its code spans.
func (l line) code() (pieces []string) {
	switch l.language {
	case "sh":
		return []string{l.text}
	case "":
		for _, span := range codeSpan.FindAllStringSubmatch(l.text, -1) {
			pieces = append(pieces, span[1])
		}
	}
	return pieces
}

func flagsIn(code string) (flags []string) {
	for _, match := range shownFlag.FindAllStringSubmatch(code, -1) {
		flags = append(flags, match[1])
	}
	return flags
}

// This also covers the commands that cannot be run here, and those in prose.
func TestWhatIsShownExists(t *testing.T) {
	known, anywhere := commands(t), [][]string{{"--version"}}
	for _, flags := range known {
		anywhere = append(anywhere, flags...)
	}
	makefile := string(must(fs.ReadFile(checkout, "Makefile"))(t))
	check := func(place, code string) {
		for _, shown := range shownCommand.FindAllStringSubmatch(code, -1) {
			if known[shown[1]] == nil {
				t.Errorf("%s: there is no command %s", place, shown[1])
			}
			for _, flag := range flagsIn(shown[2]) {
				if !has(known[shown[1]], flag) {
					t.Errorf("%s: %s has no flag %s", place, shown[1], flag)
				}
			}
		}
		for _, flag := range flagsIn(code) {
			if strings.HasPrefix(code, "--") && !has(anywhere, flag) {
				t.Errorf("%s: no command has the flag %s", place, flag)
			}
		}
		if target := shownTarget.FindStringSubmatch(code); target != nil && !strings.Contains(makefile, "\n"+target[1]+":") {
			t.Errorf("%s: the Makefile has no target %s", place, target[1])
		}
	}
	for _, p := range manual(t) {
		for _, l := range p.lines {
			for _, code := range l.code() {
				check(l.place, code)
			}
		}
	}
}

func TestReferenceHasEveryCommandAndFlag(t *testing.T) {
	const name = "docs/commands.md"
	reference := parsePage(name, string(must(fs.ReadFile(checkout, name))(t)))
	for command, flags := range commands(t) {
		program, verb, _ := strings.Cut(command, " ")
		if verb == "help" || verb == "completion" { // cobra's own
			continue
		}
		var shown []string
		var within, found bool
		for _, l := range reference.lines {
			// One section may have several: "ebbrun arm, disarm and swap".
			if words := strings.Fields(strings.ReplaceAll(l.title(), ",", "")); len(words) > 0 {
				within = words[0] == program && slices.Contains(words, verb)
			}
			if found = found || within; within {
				shown = append(shown, flagsIn(strings.Join(l.code(), " "))...)
			}
		}
		if !found {
			t.Errorf("%s has no section on %s", name, command)
		}
		shown = append(shown, "--help", "--json") // the page's head explains them
		for _, flag := range flags {
			if !slices.Contains(shown, flag[0]) && !slices.Contains(shown, flag[1]) {
				t.Errorf("%s: the section on %s lacks %s", name, command, flag[1])
			}
		}
	}
}
