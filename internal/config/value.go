package config

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/ebbctl/ebbctl/internal/suggest"
)

// Value is a table, a list or a single value of a File, or the absence of one.
// An absent value reads as zero or empty, which is no fault unless it came from Need.
type Value struct {
	Key  string // in its table; empty for an item of a list
	Line int    // that of the enclosing table if the value is absent

	file     *File
	parent   *Value
	depth    int
	kind     unstable.Kind // Invalid if absent
	text     string
	textLine int            // where a string's text begins
	place    unstable.Range // of a number, a string, an inline table's brace or a header's key
	children []*Value
	byKey    map[string]*Value
}

// Exists reports whether the file has this value.
func (v *Value) Exists() bool { return v.kind != unstable.Invalid }

// IsTable reports whether v is a table, inline or not.
func (v *Value) IsTable() bool { return v.kind == unstable.Table }

// IsList reports whether v is an array, of values or of tables.
func (v *Value) IsList() bool { return v.kind == unstable.Array }

// IsText reports whether v is a string.
func (v *Value) IsText() bool { return v.kind == unstable.String }

// Path returns the dotted key of v. Items of lists count from 1: obstacle[2].box.
func (v *Value) Path() string {
	switch {
	case v.parent == nil:
		return ""
	case v.parent.IsList() && v.Key == "":
		return fmt.Sprintf("%s[%d]", v.parent.Path(), slices.Index(v.parent.children, v)+1)
	}
	key := v.Key
	if !bareKey.MatchString(key) {
		key = strconv.Quote(key)
	}
	return strings.TrimPrefix(v.parent.Path()+"."+key, ".")
}

// Failf records a fault at v, unless the file has one already.
func (v *Value) Failf(format string, args ...any) { v.failAt(v.Line, fmt.Errorf(format, args...)) }

func (v *Value) failAt(line int, err error) {
	if v.file.err == nil {
		v.file.err = &Error{File: v.file.Name, Line: line, Key: v.Path(), Err: err}
	}
}

// is reports whether v has the given kind, and fails if it exists with another.
func (v *Value) is(kind unstable.Kind, expected string) bool {
	if v.Exists() && v.kind != kind {
		v.Failf("expected %s, found %s", expected, v.describe())
	}
	return v.kind == kind
}

func (v *Value) describe() string {
	switch v.kind {
	case unstable.Table:
		return "a table"
	case unstable.Array:
		return "a list"
	case unstable.String:
		return fmt.Sprintf("the text %.40q", v.text)
	}
	return v.text
}

// Get returns the entry of the table v under key. It is never nil.
func (v *Value) Get(key string) *Value {
	if v.is(unstable.Table, "a table") && v.byKey[key] != nil {
		return v.byKey[key]
	}
	return &Value{Key: key, Line: v.Line, file: v.file, parent: v}
}

// Need is Get for an entry that must exist.
func (v *Value) Need(key string) *Value {
	entry := v.Get(key)
	if !entry.Exists() {
		entry.Failf("is required, but missing")
	}
	return entry
}

// Entries returns the entries of the table v, in the file's order.
func (v *Value) Entries() []*Value {
	if !v.is(unstable.Table, "a table") {
		return nil
	}
	return v.children
}

// Only refuses any key of the table v that is not among keys, and returns v.
// Call it before Need, so that a misspelt key is reported as such.
func (v *Value) Only(keys ...string) *Value {
	for _, entry := range v.Entries() {
		entry.KeyIndex("key", keys)
	}
	return v
}

// KeyIndex returns the position of v's key among names, which are of the
// given kind, such as "state". If it is not there it fails and returns -1.
func (v *Value) KeyIndex(kind string, names []string) int { return v.index(kind, v.Key, names) }

// TextIndex is KeyIndex for the text of v. An absent value gives -1.
func (v *Value) TextIndex(kind string, names []string) int {
	if !v.is(unstable.String, "text in quotes") {
		return -1
	}
	return v.index(kind, v.text, names)
}

func (v *Value) index(kind, name string, names []string) int {
	i := slices.Index(names, name)
	if i < 0 && v.file.err == nil {
		v.Failf("%w", suggest.Unknown(kind, name, names))
	}
	return i
}

// List returns the items of the array v.
func (v *Value) List() []*Value {
	if v.IsTable() {
		v.Failf("expected a list, found a table; a list of tables is written [[%s]]", v.Path())
	}
	if !v.is(unstable.Array, "a list in [brackets]") {
		return nil
	}
	return v.children
}

// Text returns the string v.
func (v *Value) Text() string {
	if !v.is(unstable.String, "text in quotes") {
		return ""
	}
	return v.text
}

// OneOf returns the string v, which must be among choices, or "".
func (v *Value) OneOf(choices ...string) string {
	if i := v.TextIndex("value", choices); i >= 0 {
		return choices[i]
	}
	return ""
}

// Bool returns the boolean v.
func (v *Value) Bool() bool { return v.is(unstable.Bool, "true or false") && v.text == "true" }
