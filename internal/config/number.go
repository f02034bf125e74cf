package config

import (
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/pelletier/go-toml/v2/unstable"

	"github.com/ebbctl/ebbctl/internal/expr"
	"github.com/ebbctl/ebbctl/internal/suggest"
)

// Expr returns v, a number or a string, as an expression whose names lookup
// resolves. It gives the constant 0 if v is absent or faulty.
func (v *Value) Expr(lookup func(name string) (*expr.Expr, error)) *expr.Expr {
	if !v.IsText() {
		return expr.Const(v.Number())
	}
	e, err := expr.Parse(v.text, lookup)
	if err != nil {
		v.FailText(err)
		return expr.Const(0)
	}
	return e
}

// FailText records an error from parsing the string v as an expression, at
// the line of the file that it concerns.
func (v *Value) FailText(err error) {
	line := v.Line
	if syntax, ok := errors.AsType[*expr.SyntaxError](err); ok {
		line, err = v.textLine+syntax.Line-1, errors.New(syntax.Msg)
	}
	v.failAt(line, err)
}

// Bound returns v as a number that may be infinite.
func (v *Value) Bound() float64 {
	var x float64
	switch v.kind {
	case unstable.Integer:
		n, _ := strconv.ParseInt(v.text, 0, 64) // Parse has checked the form
		x = float64(n)
	case unstable.Float:
		var err error
		if x, err = strconv.ParseFloat(strings.ReplaceAll(v.text, "_", ""), 64); err != nil {
			x = math.NaN() // +nan or -nan
		}
	case unstable.String:
		x = expr.Eval([]*expr.Expr{v.Expr(v.file.constant)}, nil, nil)[0]
	default:
		v.is(unstable.Float, "a number")
	}
	if math.IsNaN(x) {
		v.Failf("%s is not a number (NaN)", v.text)
		return 0
	}
	return x
}

func (f *File) constant(name string) (*expr.Expr, error) {
	if value, ok := f.Constants[name]; ok {
		return expr.Const(value), nil
	}
	if name == "inf" {
		return expr.Const(math.Inf(1)), nil
	}
	return nil, suggest.Unknown("constant", name, append(slices.Sorted(maps.Keys(f.Constants)), "pi"))
}

// Number returns v as a finite number. A string is a constant expression, such as "-pi/3".
func (v *Value) Number() float64 {
	x := v.Bound()
	if math.IsInf(x, 0) {
		v.Failf("must be finite, but is %v", x)
		return 0
	}
	return x
}

// NumberOr is Number, with a default for an absent value.
func (v *Value) NumberOr(fallback float64) float64 {
	if !v.Exists() {
		return fallback
	}
	return v.Number()
}

// Positive returns v as a number above zero.
func (v *Value) Positive() float64 {
	x := v.Number()
	if v.Exists() && x <= 0 {
		v.Failf("must be greater than 0, but is %v", x)
	}
	return x
}

// Between returns v as a number from low to high, both included.
func (v *Value) Between(low, high float64) float64 {
	x := v.Number()
	switch {
	case !v.Exists():
	case x < low:
		v.Failf("must be at least %v, but is %v", low, x)
	case x > high:
		v.Failf("must be at most %v, but is %v", high, x)
	}
	return x
}

// Int returns v as a whole number from low to high, both included.
func (v *Value) Int(low, high int64) int64 {
	x := v.Number()
	n := int64(x)
	if v.kind == unstable.Integer {
		n, _ = strconv.ParseInt(v.text, 0, 64) // exact beyond 2⁵³
	}
	if v.Exists() && (float64(n) != x || n < low || n > high) {
		v.Failf("must be a whole number from %d to %d, but is %s", low, high, v.text)
		return low
	}
	return n
}

// Interval returns v, written [low, high], with low ≤ high. Either end may be infinite.
func (v *Value) Interval() (low, high float64) {
	if !v.is(unstable.Array, "[low, high]") {
		return 0, 0
	}
	if len(v.children) != 2 {
		v.Failf("expected [low, high], found a list of %d", len(v.children))
		return 0, 0
	}
	low, high = v.children[0].Bound(), v.children[1].Bound()
	switch {
	case low > high:
		v.Failf("[%v, %v] is reversed; write [low, high]", low, high)
	case math.IsInf(low, 1) || math.IsInf(high, -1):
		v.Failf("[%v, %v] holds no number", low, high)
	}
	return low, high
}
