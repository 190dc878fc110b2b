package budget

import (
	"github.com/zclconf/go-cty/cty"
)

const (
	// maxSize bounds one value. Each of its parts counts 1, and each bytesPerPart of its text and keys 1 more.
	maxSize      = 5_000_000
	bytesPerPart = 16
	// MaxText is the most bytes that a string can have.
	MaxText = maxSize * bytesPerPart

	maxValueDepth = 2_000
	maxExponent   = 33_220 // in bits: 10,000 decimal digits. Writing out a number takes quadratic time.
)

const (
	tooLarge   = "A value there has more than 5,000,000 parts, or 80 MB of text."
	tooDeep    = "A value there is nested more than 2,000 deep."
	outOfRange = "A number there has more than 10,000 digits."
)

// sizer adds up the size of a value. A part that is used twice counts twice,
// since whatever reads the value visits it twice. It gives up beyond limit.
type sizer struct {
	limit, size int64
	problem     string
}

func (s *sizer) done() bool { return s.size > s.limit || s.problem != "" }

func (s *sizer) enter(depth int) bool {
	s.size++
	if depth > maxValueDepth {
		s.problem = tooDeep
	}
	return !s.done()
}

func (s *sizer) value(v cty.Value, depth int) {
	v, _ = v.Unmark()
	t := v.Type()
	switch {
	case !v.IsKnown() || v.IsNull() || (t.IsCollectionType() && v.LengthInt() == 0):
		s.typ(t, depth) // A type can be doubled again and again too.
	case !s.enter(depth):
	case t == cty.String:
		s.size += int64(len(v.AsString()) / bytesPerPart)
	case t == cty.Number:
		if exponent := v.AsBigFloat().MantExp(nil); max(exponent, -exponent) > maxExponent {
			s.problem = outOfRange
		}
	case t.IsObjectType():
		for name := range t.AttributeTypes() { // Unlike Elements, this does not sort.
			s.member(name, v.GetAttr(name), depth)
		}
	case v.CanIterateElements():
		for key, element := range v.Elements() {
			if s.done() {
				return
			}
			if t.IsMapType() {
				s.member(key.AsString(), element, depth)
			} else {
				s.value(element, depth+1)
			}
		}
	}
}

func (s *sizer) member(name string, v cty.Value, depth int) {
	s.size += int64(len(name) / bytesPerPart)
	s.value(v, depth+1)
}

func (s *sizer) typ(t cty.Type, depth int) {
	switch {
	case !s.enter(depth):
	case t.IsCollectionType():
		s.typ(t.ElementType(), depth+1)
	case t.IsObjectType():
		for _, attribute := range t.AttributeTypes() {
			s.typ(attribute, depth+1)
		}
	case t.IsTupleType():
		for _, element := range t.TupleElementTypes() {
			s.typ(element, depth+1)
		}
	}
}

// sizeOf returns the size of v, or more than maxSize.
func sizeOf(v cty.Value) int64 {
	s := sizer{limit: maxSize}
	s.value(v, 0)
	return s.size
}

// lengthOf returns how many elements v has, or 0 if it is no known collection.
func lengthOf(v cty.Value) int64 {
	v, _ = v.Unmark()
	if !v.IsKnown() || v.IsNull() || !v.CanIterateElements() {
		return 0
	}
	return int64(v.LengthInt())
}
