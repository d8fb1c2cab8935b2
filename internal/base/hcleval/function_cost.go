package hcleval

import (
	"errors"
	"regexp/syntax"
	"strconv"
	"strings"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/function"

	"github.com/sbxc/sbxc/policy"
)

// callCost is the base cost of a call, in steps.
const callCost = 20

// meterFunction charges each call against the evaluation limit before it runs, because the
// result of some functions is far larger than their arguments.
func (ev *Evaluator) meterFunction(name string, f function.Function, at policy.Position) function.Function {
	// No value has marks, and allowing them saves cty a deep copy of each argument.
	params := f.Params()
	for i := range params {
		params[i].AllowMarked = true
	}
	return function.New(&function.Spec{
		Params:   params,
		VarParam: f.VarParam(),
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			for _, arg := range args {
				if !arg.IsWhollyKnown() {
					return cty.DynamicVal, nil
				}
				ev.chargeValue(arg, at)
			}
			for _, arg := range readAsNumbers(name, args) {
				ev.checkNumerals(arg, at)
			}
			if ev.budget.exceeded || !ev.Charge(callCost+len(args)*len(args)/8+int(min(extraCost(name, args), maxSteps+1)), at) {
				return cty.DynamicVal, nil
			}
			value, err := f.Call(args)
			if _, panicked := errors.AsType[function.PanicError](err); panicked {
				err = errors.New("the result is undefined for these arguments")
			}
			return value, err
		},
	})
}

// readAsNumbers returns the arguments whose strings a function itself may convert.
func readAsNumbers(name string, args []cty.Value) []cty.Value {
	switch name {
	case "lookup":
		return args[2:]
	case "format", "formatlist":
		for _, verb := range strings.Split(args[0].AsString(), "%")[1:] {
			if verb = strings.TrimLeft(verb, "+-# .[]0123456789"); verb != "" && strings.Contains("bdoxXeEfgG", verb[:1]) {
				return args[1:]
			}
		}
	}
	return nil
}

// extraCost is an upper bound, in steps, on what a call costs beyond the size of its
// arguments.
func extraCost(name string, args []cty.Value) float64 {
	text := func(i int) string { return args[i].AsString() }
	size := func(i int) float64 { return float64(len(text(i)) + 1) }
	switch name {
	case "format", "formatlist":
		return formatCost(name, text(0), args[1:])
	case "indent":
		spaces, _ := args[0].AsBigFloat().Float64()
		return max(spaces, 0) * float64(1+strings.Count(text(1), "\n")) / BytesPerStep
	case "join":
		count := 0.0
		for _, list := range args[1:] {
			count += length(list)
		}
		return size(0) * count / BytesPerStep
	case "replace":
		return float64(strings.Count(text(0), text(1))) * size(2) / BytesPerStep
	case "trim":
		return size(0) * size(1) / 256
	case "split":
		return 4 * float64(strings.Count(text(1), text(0)))
	case "regex":
		return regexCost(text(0), size(1))
	// Finding every match can scan the rest of the text once for each.
	case "regexall":
		return regexCost(text(0), size(1)*(1+size(1)/4))
	case "regexreplace":
		return regexCost(text(1), size(0)*(1+size(0)/4)) + size(0)*size(2)
	case "parseint":
		return size(0) * size(0) / 1000
	case "jsondecode":
		// Each level of nesting is read again by the one above it.
		return size(0) * (2 + float64(strings.Count(text(0), "[")+strings.Count(text(0), "{"))/8 + size(0)/10_000)
	case "csvdecode", "formatdate", "strlen", "strrev", "substr":
		return size(0)
	case "length":
		if args[0].Type() == cty.String {
			return size(0)
		}
	case "distinct":
		return length(args[0]) * sizeInSteps(args[0]) / 8
	case "setproduct":
		count, each := 1.0, 0.0
		for _, arg := range args {
			count, each = count*length(arg), each+sizeInSteps(arg)/max(length(arg), 1)
		}
		return min(count, maxSteps) * each * 4
	}
	return 0
}

func length(v cty.Value) float64 {
	if v.IsNull() || !v.CanIterateElements() {
		return 1
	}
	return float64(v.LengthInt())
}

// sizeInSteps returns what a value is charged for its size.
func sizeInSteps(v cty.Value) float64 {
	var scale Evaluator
	scale.chargeValue(v, policy.Position{})
	return float64(scale.budget.steps)
}

// formatCost assumes that every number in the format is a width, and that every verb
// prints all of the arguments.
func formatCost(name, format string, args []cty.Value) float64 {
	rows, each, verbs := 1.0, float64(len(format))/BytesPerStep, float64(strings.Count(format, "%"))
	for _, verb := range strings.Split(format, "%")[1:] {
		flags := verb[:len(verb)-len(strings.TrimLeft(verb, "+-# .0123456789"))]
		for digits := range strings.FieldsFuncSeq(flags, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.ParseFloat(digits, 64)
			each += width
		}
	}
	for _, arg := range args {
		if name == "formatlist" && IsSequence(arg.Type()) {
			rows = max(rows, length(arg))
			each += verbs * sizeInSteps(arg) / max(length(arg), 1)
		} else {
			each += verbs * sizeInSteps(arg)
		}
	}
	return rows * (each + verbs)
}

// regexCost is the size of the compiled pattern times the bytes that it scans.
func regexCost(pattern string, scanned float64) float64 {
	if len(pattern) > maxPatternBytes {
		return maxSteps + 1
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return float64(len(pattern))
	}
	return regexSize(parsed) * (16 + scanned/16) * (1 + float64(parsed.MaxCap())/8)
}

// ChargePattern charges for compiling a regular expression, and reports whether that is within the limit.
func (ev *Evaluator) ChargePattern(pattern Entry) bool {
	return ev.Charge(int(min(regexCost(pattern.Text, 0)/8, maxSteps+1)), pattern.Origin.Position)
}

const maxPatternBytes = 4096

func regexSize(re *syntax.Regexp) float64 {
	size := 1 + float64(len(re.Rune))/8
	for _, sub := range re.Sub {
		size += regexSize(sub)
	}
	return size * float64(max(re.Min, re.Max, 1))
}
