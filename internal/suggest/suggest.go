// Package suggest finds the name that a user probably meant.
package suggest

import (
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/agnivade/levenshtein"
)

// Nearest returns the known name closest to name, or "" if none is close
// enough to be a likely slip. Case is ignored, and the earlier name wins a tie.
func Nearest(name string, known []string) string {
	name = strings.ToLower(name)
	length := utf8.RuneCountInString(name)
	// Two edits cover swapped letters, but must leave part of a short name.
	limit := min(max(2, length/3), length/2)
	if length == 3 {
		limit = 2
	}
	best := ""
	for _, candidate := range known {
		lower := strings.ToLower(candidate)
		if n := utf8.RuneCountInString(lower); max(n-length, length-n) > limit {
			continue
		}
		d := levenshtein.ComputeDistance(name, lower)
		if d <= limit && (2*d <= length || strings.Trim(name, lower) == "") {
			best, limit = candidate, d-1
		}
	}
	return best
}

// Hint returns `; did you mean "x"?` to end an error message, or "" if no
// known name is close.
func Hint(name string, known []string) string {
	if match := Nearest(name, known); match != "" {
		return fmt.Sprintf("; did you mean %q?", match)
	}
	return ""
}
