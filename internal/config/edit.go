package config

import (
	"encoding/json"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"
)

// Text returns the file's text, with the edits so far.
func (f *File) Text() string { return f.text }

// Quote returns text as a TOML string.
func Quote(text string) string {
	var b strings.Builder
	encoder := json.NewEncoder(&b) // whose escapes are TOML's too
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(text) // a string always encodes
	return strings.NewReplacer("\n", "", "\x7f", `\u007f`).Replace(b.String())
}

// Replace puts a TOML literal in the place of a number or a string. Like every
// edit, it gives the file a new Root, and values got before it are out of date.
func (v *Value) Replace(literal string) {
	v.file.splice(int(v.place.Offset), int(v.place.Length), literal)
}

// Set gives the entry at path a TOML literal, and keeps the rest of the text as it is.
// An entry that is missing is added, if its table is one at the top level.
func (f *File) Set(literal string, path ...string) {
	table := f.Root
	for _, key := range path[:len(path)-1] {
		table = table.Get(key)
	}
	key := path[len(path)-1]
	if v := table.Get(key); v.Exists() {
		v.Replace(literal)
		return
	}
	if !bareKey.MatchString(key) {
		key = Quote(key)
	}
	entry, newline := key+" = "+literal, "\n"
	if strings.Contains(f.text, "\r\n") {
		newline = "\r\n"
	}
	last := table // the new entry follows this one
	for _, child := range table.children {
		if child.kind != unstable.Table && child.kind != unstable.Array {
			last = child
		}
	}
	end := int(last.place.Offset + last.place.Length)
	switch inline := table.place.Length > 0 && f.text[table.place.Offset] == '{'; {
	case !table.Exists():
		gap := newline
		if !strings.HasSuffix(f.text, "\n") {
			gap += newline
		}
		f.splice(len(f.text), 0, gap+"["+path[0]+"]"+newline+entry+newline)
	case inline && last == table:
		f.splice(end, 0, " "+entry+" ")
	case inline:
		f.splice(end, 0, ", "+entry)
	default:
		if table.place.Length == 0 { // it has no header, only dotted keys
			entry = path[0] + "." + entry
		}
		line := f.text[strings.LastIndexByte(f.text[:last.place.Offset], '\n')+1:]
		indent := line[:len(line)-len(strings.TrimLeft(line, " \t"))]
		f.splice(end+strings.IndexAny(f.text[end:]+"\n", "\r\n"), 0, newline+indent+entry)
	}
}

func (f *File) splice(offset, length int, text string) {
	if f.err == nil {
		f.text = f.text[:offset] + text + f.text[offset+length:]
		f.err = f.parse()
	}
}
