package expr

import (
	"errors"
	"fmt"
	"strconv"
	"strings"
	"text/scanner"

	"github.com/ebbctl/ebbctl/internal/suggest"
)

// symbolAdvice covers what comes from papers, word processors and other languages.
var symbolAdvice = []struct{ symbols, advice string }{
	{"−–—‐‑", `write the plain minus sign "-"`},
	{"×·⋅∗∙", `multiply with "*"`},
	{"÷∕", `divide with "/"`},
	{"⁰¹²³⁴⁵⁶⁷⁸⁹⁻", `write a power as x^2`},
	{"√", "write sqrt(x)"},
	{"|", "write abs(x)"},
	{"°", "angles are in radians, so write 30*pi/180"},
	{"[]{}", "group with round brackets; names have no indices"},
	{"=", "write only the right-hand side"},
	{"<>?:!&", "there are no conditions; use min, max or sign"},
	{"#%", "comments go outside the quotes"},
	{",", `a comma only separates a function's arguments; decimals take a point`},
	{".", "write sin(x) and a*b, without a package name or a dot"},
	{")", `there is no "(" to match`},
}

// functionAdvice covers functions that go by another name or formula here.
var functionAdvice = map[string]string{
	"ln": "log(x)", "log10": "log(x)/log(10)", "log2": "log(x)/log(2)",
	"arcsin": "asin(x)", "arccos": "acos(x)", "arctan": "atan(x)", "arctan2": "atan2(y, x)",
	"sec": "1/cos(x)", "csc": "1/sin(x)", "cot": "1/tan(x)",
	"sgn": "sign(x)", "fabs": "abs(x)", "pow": "x^y", "power": "x^y", "hypot": "sqrt(x^2 + y^2)",
	"clamp": "min(max(x, low), high)", "clip": "min(max(x, low), high)", "sat": "min(max(x, low), high)",
}

func unexpected(t token) error {
	for _, s := range symbolAdvice {
		if strings.ContainsRune(s.symbols, t.kind) {
			return fmt.Errorf("unexpected %q: %s", t.text, s.advice)
		}
	}
	return fmt.Errorf("unexpected %q", t.text)
}

// misplaced explains a token that follows a complete value.
func misplaced(previous, t token) error {
	switch t.kind {
	case scanner.Ident, scanner.Int, scanner.Float, '(':
		return fmt.Errorf(`an operator is missing between %.40q and %.40q; a product needs "*"`, previous.text, t.text)
	}
	return unexpected(t)
}

// missingValue explains a token that stands where a value should.
func missingValue(previous, t token) error {
	if t.kind != scanner.EOF && !strings.ContainsRune("*/^),", t.kind) {
		return unexpected(t)
	}
	switch {
	case previous.text != "":
		return fmt.Errorf("a value is missing after %q", previous.text)
	case t.kind == scanner.EOF:
		return errors.New("it is empty")
	}
	return fmt.Errorf("a value is missing before %q", t.text)
}

func badNumber(text string, err error) error {
	if errors.Is(err, strconv.ErrRange) {
		return fmt.Errorf("the number %.40s is too large", text)
	}
	return fmt.Errorf(`%.40q is not a number; a product needs "*"`, text)
}

func unknownFunction(name string, isValue bool) error {
	if isValue {
		return fmt.Errorf(`%q is not a function; a product needs "*"`, name)
	}
	if formula, ok := functionAdvice[name]; ok {
		return fmt.Errorf("unknown function %q; write %s", name, formula)
	}
	var known []string
	for _, d := range ops {
		if d.written {
			known = append(known, d.name)
		}
	}
	hint := suggest.Hint(name, known)
	if hint == "" {
		hint = "; the functions are " + strings.Join(known, ", ")
	}
	return fmt.Errorf("unknown function %.40q%s", name, hint)
}
