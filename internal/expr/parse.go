package expr

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"
	"text/scanner"
	"unicode"
)

// Limits on one expression, far above what computer algebra exports.
const (
	maxSourceBytes = 1 << 20
	maxNesting     = 500
)

// A SyntaxError is a fault at a place in an expression. Line and Column count
// from 1, in characters.
type SyntaxError struct {
	Line, Column int
	Msg          string
	cause        error
}

func (e *SyntaxError) Error() string {
	if e.Line > 1 {
		return fmt.Sprintf("line %d, column %d of the expression: %s", e.Line, e.Column, e.Msg)
	}
	return fmt.Sprintf("column %d of the expression: %s", e.Column, e.Msg)
}

// Unwrap returns the error of Parse's lookup, if that was the fault.
func (e *SyntaxError) Unwrap() error { return e.cause }

// Parse reads an expression as users write it. It calls lookup for each name
// that is not called as a function; pi and π are known if lookup fails on them.
// A nil lookup knows no names. Any error is a *SyntaxError.
func Parse(src string, lookup func(name string) (*Expr, error)) (*Expr, error) {
	if len(src) > maxSourceBytes {
		return nil, &SyntaxError{Line: 1, Column: 1, Msg: fmt.Sprintf("it is longer than %d bytes", maxSourceBytes)}
	}
	if lookup == nil {
		lookup = func(name string) (*Expr, error) { return nil, fmt.Errorf("unknown name %q", name) }
	}
	p := &parser{lookup: lookup}
	p.scanner.Init(strings.NewReader(src))
	p.scanner.Mode = scanner.ScanIdents | scanner.ScanFloats
	p.scanner.IsIdentRune = isNameRune
	p.scanner.Error = func(*scanner.Scanner, string) {} // the parser rejects the token itself
	p.next()
	e := p.sum()
	if p.token.kind != scanner.EOF {
		p.fail(p.token, misplaced(p.previous, p.token))
	}
	if p.err != nil {
		return nil, p.err
	}
	return e, nil
}

// IsName reports whether an expression can refer to name.
func IsName(name string) bool {
	for i, r := range name {
		if !isNameRune(r, i) {
			return false
		}
	}
	return name != ""
}

// isNameRune admits letters of any script, then also digits, subscripts,
// primes and accents such as the dot in θ̇.
func isNameRune(r rune, i int) bool {
	return r == '_' || unicode.IsLetter(r) ||
		i > 0 && (unicode.IsDigit(r) || unicode.IsMark(r) || r >= '₀' && r <= '₉' || r == '\'' || r == '′')
}

type token struct {
	kind         rune
	text         string
	line, column int
}

type parser struct {
	scanner         scanner.Scanner
	lookup          func(string) (*Expr, error)
	previous, token token
	depth           int
	err             *SyntaxError
}

func (p *parser) next() {
	if p.err != nil {
		return
	}
	kind := p.scanner.Scan()
	for unicode.IsSpace(kind) {
		kind = p.scanner.Scan()
	}
	t := token{kind, p.scanner.TokenText(), max(1, p.scanner.Line), max(1, p.scanner.Column)}
	if kind == '*' && p.scanner.Peek() == '*' {
		p.scanner.Next()
		t.kind, t.text = '^', "**"
	}
	p.previous, p.token = p.token, t
}

func (p *parser) accept(kind rune) bool {
	if p.token.kind != kind {
		return false
	}
	p.next()
	return true
}

// fail keeps the first error and ends the input, so that the parser unwinds.
func (p *parser) fail(at token, err error) *Expr {
	if p.err == nil {
		p.err = &SyntaxError{at.line, at.column, err.Error(), err}
	}
	p.token.kind = scanner.EOF
	return zero
}

func (p *parser) sum() *Expr {
	for e := p.product(); ; {
		switch {
		case p.accept('+'):
			e = Add(e, p.product())
		case p.accept('-'):
			e = Sub(e, p.product())
		default:
			return e
		}
	}
}

func (p *parser) product() *Expr {
	for e := p.factor(); ; {
		switch at := p.token; {
		case p.accept('*'):
			e = Mul(e, p.factor())
		case p.accept('/'):
			divisor := p.factor()
			if divisor.is(0) {
				return p.fail(at, errors.New("division by zero"))
			}
			e = Div(e, divisor)
		default:
			return e
		}
	}
}

// factor reads signs and powers: -x^2 is -(x^2), and a^b^c is a^(b^c).
func (p *parser) factor() *Expr {
	p.depth++
	defer func() { p.depth-- }()
	switch {
	case p.depth > maxNesting:
		return p.fail(p.token, fmt.Errorf("it is nested more than %d deep", maxNesting))
	case p.accept('-'):
		return Neg(p.factor())
	case p.accept('+'):
		return p.factor()
	}
	e := p.operand()
	if at := p.token; p.accept('^') {
		return p.defined(at, Pow(e, p.factor()))
	}
	return e
}

// defined rejects a constant such as sqrt(-1) where it is written.
func (p *parser) defined(at token, e *Expr) *Expr {
	if math.IsNaN(e.value) || math.IsInf(e.value, 0) {
		return p.fail(at, fmt.Errorf("%s has no finite value here", at.text))
	}
	return e
}

func (p *parser) operand() *Expr {
	at := p.token
	switch {
	case p.accept(scanner.Int), p.accept(scanner.Float):
		v, err := strconv.ParseFloat(at.text, 64)
		if err != nil {
			return p.fail(at, badNumber(at.text, err))
		}
		return Const(v)
	case p.accept('('):
		e := p.sum()
		p.closeBracket(at)
		return e
	case !p.accept(scanner.Ident):
		return p.fail(at, missingValue(p.previous, at))
	case p.token.kind == '(':
		return p.call(at)
	}
	e, err := p.lookup(at.text)
	if err == nil {
		return e
	}
	if at.text == "pi" || at.text == "π" {
		return Const(math.Pi)
	}
	if p.token.kind == '.' {
		return p.fail(at, unexpected(p.token))
	}
	if o, ok := opNamed(at.text); ok && ops[o].written && !errors.As(err, new(*SyntaxError)) {
		err = fmt.Errorf("%w (to call the function, write %s(...))", err, at.text)
	}
	return p.fail(at, err)
}

func (p *parser) call(name token) *Expr {
	o, ok := opNamed(name.text)
	if !ok || !ops[o].written {
		_, err := p.lookup(name.text)
		return p.fail(name, unknownFunction(name.text, err == nil || name.text == "pi"))
	}
	open := p.token
	p.next()
	var args []*Expr
	for more := p.token.kind != ')'; more; more = p.accept(',') {
		args = append(args, p.sum())
	}
	p.closeBracket(open)
	if (o == opMin || o == opMax) && len(args) > 2 {
		return reduce(o, nil, args)
	}
	if len(args) != ops[o].arity {
		return p.fail(name, wrongCount(o, len(args)))
	}
	return p.defined(name, apply(o, args...))
}

func (p *parser) closeBracket(open token) {
	if p.token.kind == scanner.EOF {
		p.fail(open, errors.New(`this "(" is never closed`))
	} else if !p.accept(')') {
		p.fail(p.token, misplaced(p.previous, p.token))
	}
}
