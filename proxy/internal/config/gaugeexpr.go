package config

import "github.com/tidegate/tidegate/proxy/internal/platform/formula"

// ExprSource holds the keys of a gauge with source = "expr".
type ExprSource struct {
	// Expr is an arithmetic expression over other gauges, such as "backlog / workers".
	Expr Expr `toml:"expr" required:""`
}

func (e *ExprSource) validate(s section) {
	s.deferUntilGaugesDeclared(func() {
		isValid := e.Expr.compile(s, "expr")
		if isValid && len(e.Expr.Inputs) == 0 {
			s.Reject("expr", "found %q; expected an expression that refers to at least one gauge", e.Expr.text)
		}
		s.declareGauge(s.name(), e.Expr.Inputs...)
	})
}

// An Expr is an arithmetic expression over gauges.
type Expr struct {
	formula.Formula
	text string
}

// UnmarshalText only stores text. Gauge names may contain "-", so it cannot be
// tokenized until all gauges are declared.
func (e *Expr) UnmarshalText(text []byte) error {
	e.text = string(text)
	return nil
}

func (e Expr) String() string { return e.text }

// compile parses the expression, records errors under key, and reports whether its syntax is valid.
func (e *Expr) compile(s section, key string) bool {
	var err error
	e.Formula, err = formula.Compile(e.text, func(name string) bool { return s.cfg.gauges.nodes[name] != nil })
	if err != nil {
		s.Reject(key, "found %.80q; %v", e.text, err)
	}
	for _, input := range e.Inputs {
		s.referenceGauge(key, input)
	}
	return err == nil
}
