package budget

import (
	"strings"

	"github.com/hashicorp/hcl/v2"
	"github.com/hashicorp/hcl/v2/hclsyntax"

	"fleet.vms/internal/fault"
)

const (
	// maxSyntaxDepth bounds brackets, operators and directives inside one another, as parsing and evaluating recurse.
	maxSyntaxDepth = 5_000
	// fewOpeners is so few characters that can nest that the parser's stack holds them all, however they stand.
	fewOpeners = 20_000
)

// ParseConfig is hclsyntax.ParseConfig with meters.
func ParseConfig(src []byte, name string) (hcl.Body, hcl.Diagnostics) {
	if diags := checkNesting(src, hcl.Range{Filename: name, Start: hcl.InitialPos}, hclsyntax.LexConfig); diags != nil {
		return nil, diags
	}
	file, diags := hclsyntax.ParseConfig(src, name, hcl.InitialPos)
	if diags.HasErrors() {
		return nil, diags
	}
	var in instrumenter
	in.body(file.Body.(*hclsyntax.Body))
	return file.Body, in.diags
}

// ParseExpression is hclsyntax.ParseExpression with meters, for text that stands at r.
func ParseExpression(text string, r hcl.Range) (hclsyntax.Expression, hcl.Diagnostics) {
	return parse(text, r, hclsyntax.LexExpression, hclsyntax.ParseExpression)
}

// ParseTemplate is hclsyntax.ParseTemplate with meters, for text that stands at r.
func ParseTemplate(text string, r hcl.Range) (hclsyntax.Expression, hcl.Diagnostics) {
	return parse(text, r, hclsyntax.LexTemplate, hclsyntax.ParseTemplate)
}

type (
	lexer  func([]byte, string, hcl.Pos) (hclsyntax.Tokens, hcl.Diagnostics)
	parser func([]byte, string, hcl.Pos) (hclsyntax.Expression, hcl.Diagnostics)
)

func parse(text string, r hcl.Range, lex lexer, build parser) (hclsyntax.Expression, hcl.Diagnostics) {
	src := []byte(text)
	if diags := checkNesting(src, r, lex); diags != nil {
		return nil, diags
	}
	e, diags := build(src, r.Filename, r.Start)
	if diags.HasErrors() {
		return nil, diags
	}
	var in instrumenter
	e = in.expr(e, true)
	return e, in.diags
}

// checkNesting refuses text that would overflow the parser's stack.
func checkNesting(src []byte, r hcl.Range, lex lexer) hcl.Diagnostics {
	openers := 0
	for _, c := range src {
		if strings.IndexByte("([{!-?*", c) >= 0 {
			openers++
		}
	}
	if openers < fewOpeners {
		return nil
	}
	tokens, _ := lex(src, r.Filename, r.Start) // The parser tells of its errors.
	// A level is an open bracket, with the depth inside it before the operators of its current item.
	type level struct {
		depth     int
		multiline bool
	}
	levels, depth, directives := []level{{}}, 0, 0
	for i, token := range tokens {
		top := levels[len(levels)-1]
		switch token.Type {
		case hclsyntax.TokenOParen, hclsyntax.TokenOBrack, hclsyntax.TokenOBrace,
			hclsyntax.TokenTemplateInterp, hclsyntax.TokenTemplateControl:
			depth++
			isFor := i+1 < len(tokens) && string(tokens[i+1].Bytes) == "for"
			levels = append(levels, level{depth, token.Type != hclsyntax.TokenOBrace || isFor})
		case hclsyntax.TokenCParen, hclsyntax.TokenCBrack, hclsyntax.TokenCBrace, hclsyntax.TokenTemplateSeqEnd:
			if len(levels) > 1 {
				levels, depth = levels[:len(levels)-1], top.depth-1
			}
			if i > 0 && tokens[i-1].Type == hclsyntax.TokenStar {
				depth++ // What follows a splat lies inside it.
			}
		case hclsyntax.TokenBang, hclsyntax.TokenMinus, hclsyntax.TokenQuestion, hclsyntax.TokenStar:
			depth++
		case hclsyntax.TokenComma:
			depth = top.depth
		case hclsyntax.TokenNewline, hclsyntax.TokenComment:
			if !top.multiline && token.Bytes[len(token.Bytes)-1] == '\n' {
				depth = top.depth
			}
		case hclsyntax.TokenIdent:
			if i > 0 && tokens[i-1].Type == hclsyntax.TokenTemplateControl {
				directives += directiveDepth[string(token.Bytes)]
			}
		}
		if depth+directives > maxSyntaxDepth {
			return tooNested(token.Range)
		}
	}
	return nil
}

var directiveDepth = map[string]int{"if": 1, "for": 1, "endif": -1, "endfor": -1}

func tooNested(r hcl.Range) hcl.Diagnostics {
	return diagnostics(exceeded(r, "Brackets, operators and directives may nest %d deep.", maxSyntaxDepth), r)
}

// diagnostics returns a fault of this package, in what stands at r, as HCL reports one. Its Extra is the fault.
func diagnostics(f *fault.Fault, r hcl.Range) hcl.Diagnostics {
	return hcl.Diagnostics{{Severity: hcl.DiagError, Summary: f.Summary, Detail: f.Detail, Subject: &r, Extra: f}}
}

// Cause returns the error for a function whose template the parsers refused with diags as over budget, or nil.
func Cause(diags hcl.Diagnostics) error {
	for _, d := range diags {
		if f, ok := d.Extra.(*fault.Fault); ok {
			return Exceeded("%s", f.Detail)
		}
	}
	return nil
}
