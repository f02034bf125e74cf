package expr

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var errUnknown = errors.New("unknown name")

func lookupNumber(name string) (*Expr, error) {
	v, ok := map[string]float64{"x": 3, "e": 2, "in": 5, "θ̇": 7, "ω₀": 11, "exp": 13, "x'": 17, "_m1": 19}[name]
	if !ok {
		return nil, fmt.Errorf("%w %q", errUnknown, name)
	}
	return Const(v), nil
}

func TestParse(t *testing.T) {
	for src, want := range map[string]float64{
		"1 + 2*3": 7, "8/4/2": 1, "1-2-3": -4, "-x^2": -9, "-x**2": -9, "2^3^2": 512, "2^-1*4": 2, "2*-x": -6, "--+x": 3,
		"(-2)^3": -8, "1/2": 0.5, ".5e1 + 5.": 10, "1E-3": 0.001, "010 + 09": 19, "1_000": 1000,
		"-pi/3": -math.Pi / 3, "π": math.Pi, "e*in": 10, "θ̇ + ω₀": 18, "x' + _m1": 36, "exp*exp(0)": 13,
		"x\r\n\t+ 1\n": 4, "x\u00a0+\u20091": 4, "sin (pi/2)": 1, "atan2(1, -1)": 3 * math.Pi / 4,
		"min(x, 2)": 2, "max(1, x, 2)": 3, "sign(-x)*abs(-x)": -3, "log(exp(2)) + sqrt(16)": 6,
	} {
		e, err := Parse(src, lookupNumber)
		if err != nil {
			t.Errorf("%q: %v", src, err)
		} else if got, ok := e.Constant(); !ok || !near(got, want, 1e-15) {
			t.Errorf("%q = %v, want %v", src, got, want)
		}
	}
}

func TestParseErrors(t *testing.T) {
	for _, c := range []struct {
		src          string
		line, column int
		message      string
	}{
		{"", 1, 1, "empty"},
		{"2x", 1, 2, `between "2" and "x"; a product needs "*"`},
		{"2e", 1, 1, `a product needs "*"`},
		{"(x)(x)", 1, 4, "operator is missing"},
		{"x(1 + x)", 1, 1, `"x" is not a function`},
		{"θ̇ − 1", 1, 4, "plain minus"},
		{"−1", 1, 1, "plain minus"},
		{"x²", 1, 2, "x^2"},
		{"x × 2", 1, 3, `multiply with "*"`},
		{"0,5", 1, 2, "decimals take a point"},
		{"x[0]", 1, 2, "round brackets"},
		{"x.^2", 1, 2, "dot"},
		{"np.sin(x)", 1, 1, "package name"},
		{"x // 2", 1, 4, `missing after "/"`},
		{"x +\n  ln(x)", 2, 3, "write log(x)"},
		{"sqr(x)", 1, 1, `did you mean "sqrt"?`},
		{"Sin(x)", 1, 1, `did you mean "sin"?`},
		{"select(x, 1, 2)", 1, 1, "the functions are"},
		{"sin x", 1, 1, "write sin(...)"},
		{"atan2(x)", 1, 1, "atan2 takes 2 arguments, not 1"},
		{"sin()", 1, 1, "sin takes 1 argument, not 0"},
		{"max(x,)", 1, 7, `missing after ","`},
		{"2*(x + 1", 1, 3, "never closed"},
		{"x + 1)", 1, 6, `no "("`},
		{"x +", 1, 4, `missing after "+"`},
		{"*x", 1, 1, `missing before "*"`},
		{"x + y", 1, 5, `unknown name "y"`},
		{"1e999", 1, 1, "too large"},
		{"x/(1-1)", 1, 2, "division by zero"},
		{"1 + sqrt(-1)", 1, 5, "sqrt has no finite value"},
		{"x\xff", 1, 2, "unexpected"},
		{strings.Repeat("(", 1e5), 1, maxNesting + 1, "nested"},
		{strings.Repeat("-", 1e5), 1, maxNesting + 1, "nested"},
		{strings.Repeat("x+", 1e6), 1, 1, "longer than"},
	} {
		_, err := Parse(c.src, lookupNumber)
		var s *SyntaxError
		if !errors.As(err, &s) || s.Line != c.line || s.Column != c.column || !strings.Contains(s.Msg, c.message) {
			t.Errorf("%.20q: got %v, want %d:%d %s", c.src, err, c.line, c.column, c.message)
		}
	}
	if _, err := Parse("y", lookupNumber); !errors.Is(err, errUnknown) {
		t.Errorf("%v does not wrap the lookup's error", err)
	}
}

func TestParseGivesAValueOrAPlace(t *testing.T) {
	pieces := rapid.SampledFrom(strings.Fields("x 2 .5 e ( ) , + - * / ^ ** sin max ln pi − \x00 ' \" 0x"))
	rapid.Check(t, func(t *rapid.T) {
		src := strings.Join(rapid.SliceOfN(pieces, 0, 8).Draw(t, "pieces"), "")
		e, err := Parse(src, lookupNumber)
		var s *SyntaxError
		if (e == nil) != errors.As(err, &s) || s != nil && (s.Line != 1 || s.Column < 1 || s.Column > len(src)+1) {
			t.Fatalf("%q: %v, %v", src, e, err)
		}
	})
}

func TestIsNameAgreesWithParse(t *testing.T) {
	x := Var("x")
	rapid.Check(t, func(t *rapid.T) {
		name := rapid.StringOfN(rapid.RuneFrom([]rune("aZ_1θ₀²' -.")), 0, 4, -1).Draw(t, "name")
		seen := false
		_, err := Parse(name, func(got string) (*Expr, error) { seen = got == name; return x, nil })
		if IsName(name) != (err == nil && seen) {
			t.Fatalf("IsName(%q) = %v, but Parse gave %v", name, IsName(name), err)
		}
	})
}
