package suggest

import (
	"fmt"
	"strings"
)

// Unknown returns the error for a name of some kind, such as "state", that is
// not among known. It offers the nearest one, or else lists a short choice.
func Unknown(kind, name string, known []string) error {
	hint := Hint(name, known)
	if hint == "" && len(known) > 0 && len(known) <= 16 {
		hint = "; expected one of: " + strings.Join(known, ", ")
	}
	return fmt.Errorf("unknown %s %.60q%s", kind, name, hint)
}
