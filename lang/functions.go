package lang

import (
	"errors"
	"regexp/syntax"
	"strconv"
	"strings"
	"sync"

	"github.com/zclconf/go-cty/cty"
	"github.com/zclconf/go-cty/cty/convert"
	"github.com/zclconf/go-cty/cty/function"
	"github.com/zclconf/go-cty/cty/function/stdlib"

	"github.com/sbxc/sbxc/policy"
)

// functions are cty's pure ones, under the names that Terraform gives them.
var functions = sync.OnceValue(func() map[string]function.Function {
	return map[string]function.Function{
		"abs": stdlib.AbsoluteFunc, "ceil": stdlib.CeilFunc, "floor": stdlib.FloorFunc, "log": stdlib.LogFunc,
		"max": stdlib.MaxFunc, "min": stdlib.MinFunc, "parseint": stdlib.ParseIntFunc, "pow": stdlib.PowFunc,
		"signum": stdlib.SignumFunc,

		"chomp": stdlib.ChompFunc, "format": stdlib.FormatFunc, "formatlist": stdlib.FormatListFunc,
		"indent": stdlib.IndentFunc, "join": stdlib.JoinFunc, "lower": stdlib.LowerFunc, "regex": stdlib.RegexFunc,
		"regexall": stdlib.RegexAllFunc, "regexreplace": stdlib.RegexReplaceFunc, "replace": stdlib.ReplaceFunc,
		"split": stdlib.SplitFunc, "strlen": stdlib.StrlenFunc, "strrev": stdlib.ReverseFunc, "substr": stdlib.SubstrFunc,
		"title": stdlib.TitleFunc, "trim": stdlib.TrimFunc, "trimprefix": stdlib.TrimPrefixFunc,
		"trimspace": stdlib.TrimSpaceFunc, "trimsuffix": stdlib.TrimSuffixFunc, "upper": stdlib.UpperFunc,

		"chunklist": stdlib.ChunklistFunc, "coalesce": stdlib.CoalesceFunc, "coalescelist": stdlib.CoalesceListFunc,
		"compact": stdlib.CompactFunc, "concat": stdlib.ConcatFunc, "contains": stdlib.ContainsFunc,
		"distinct": stdlib.DistinctFunc, "element": stdlib.ElementFunc, "flatten": stdlib.FlattenFunc,
		"keys": stdlib.KeysFunc, "length": stdlib.LengthFunc, "lookup": stdlib.LookupFunc, "merge": stdlib.MergeFunc,
		"range": stdlib.RangeFunc, "reverse": stdlib.ReverseListFunc, "slice": stdlib.SliceFunc, "sort": stdlib.SortFunc,
		"values": stdlib.ValuesFunc, "zipmap": stdlib.ZipmapFunc,

		"setintersection": stdlib.SetIntersectionFunc, "setproduct": stdlib.SetProductFunc,
		"setsubtract": stdlib.SetSubtractFunc, "setunion": stdlib.SetUnionFunc,

		"csvdecode": stdlib.CSVDecodeFunc, "jsondecode": stdlib.JSONDecodeFunc, "jsonencode": stdlib.JSONEncodeFunc,
		"formatdate": stdlib.FormatDateFunc, "timeadd": stdlib.TimeAddFunc,

		"tobool": conversion(cty.Bool), "tonumber": conversion(cty.Number), "tostring": conversion(cty.String),
		"tolist": conversion(cty.List(cty.DynamicPseudoType)), "toset": conversion(cty.Set(cty.DynamicPseudoType)),
		"tomap": conversion(cty.Map(cty.DynamicPseudoType)),
	}
})

// conversion is the identity on a type, to which HCL converts the argument.
func conversion(to cty.Type) function.Function {
	return function.New(&function.Spec{
		Params: []function.Parameter{{Name: "value", Type: to, AllowNull: true, AllowDynamicType: true}},
		Type:   func(args []cty.Value) (cty.Type, error) { return args[0].Type(), nil },
		Impl:   func(args []cty.Value, _ cty.Type) (cty.Value, error) { return convert.Convert(args[0], to) },
	})
}

// callCost is the steps of any call.
const callCost = 20

// priced makes a function pay before it runs, since some give far more than they take.
func (l *loader) priced(name string, f function.Function, at policy.Position) function.Function {
	return function.New(&function.Spec{
		Params:   f.Params(),
		VarParam: f.VarParam(),
		Type:     function.StaticReturnType(cty.DynamicPseudoType),
		Impl: func(args []cty.Value, _ cty.Type) (cty.Value, error) {
			for _, arg := range args {
				if !arg.IsWhollyKnown() {
					return cty.DynamicVal, nil
				}
				l.chargeValue(arg, at)
			}
			for _, arg := range readAsNumbers(name, args) {
				l.checkNumerals(arg, at)
			}
			if l.budget.spent || !l.charge(callCost+len(args)*len(args)/8+int(min(price(name, args), maxSteps+1)), at) {
				return cty.DynamicVal, nil
			}
			value, err := f.Call(args)
			if _, panicked := errors.AsType[function.PanicError](err); panicked {
				err = errors.New("these arguments have no result")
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

// price bounds, in steps, what a call costs beyond the size of its arguments.
func price(name string, args []cty.Value) float64 {
	text := func(i int) string { return args[i].AsString() }
	size := func(i int) float64 { return float64(len(text(i)) + 1) }
	switch name {
	case "format", "formatlist":
		return formatPrice(name, text(0), args[1:])
	case "indent":
		spaces, _ := args[0].AsBigFloat().Float64()
		return max(spaces, 0) * float64(1+strings.Count(text(1), "\n")) / bytesPerStep
	case "join":
		count := 0.0
		for _, list := range args[1:] {
			count += length(list)
		}
		return size(0) * count / bytesPerStep
	case "replace":
		return float64(strings.Count(text(0), text(1))) * size(2) / bytesPerStep
	case "trim":
		return size(0) * size(1) / 256
	case "split":
		return 4 * float64(strings.Count(text(1), text(0)))
	case "regex":
		return regexPrice(text(0), size(1))
	// Finding every match can scan the rest of the text once for each.
	case "regexall":
		return regexPrice(text(0), size(1)*(1+size(1)/4))
	case "regexreplace":
		return regexPrice(text(1), size(0)*(1+size(0)/4)) + size(0)*size(2)
	case "parseint":
		return size(0) * size(0) / 1000
	case "jsondecode":
		// Each level of nesting is read again by the one above it.
		return size(0) * (2 + float64(strings.Count(text(0), "[")+strings.Count(text(0), "{"))/8 + size(0)/10_000)
	case "csvdecode", "formatdate", "strlen", "strrev", "substr":
		return size(0)
	case "distinct":
		return length(args[0]) * weight(args[0]) / 8
	case "setproduct":
		count, each := 1.0, 0.0
		for _, arg := range args {
			count, each = count*length(arg), each+weight(arg)/max(length(arg), 1)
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

// weight is a value's size in steps.
func weight(v cty.Value) float64 {
	var scale loader
	scale.chargeValue(v, policy.Position{})
	return float64(scale.budget.steps)
}

// formatPrice takes every number in the format for a width, and every verb to
// print all of the arguments.
func formatPrice(name, format string, args []cty.Value) float64 {
	rows, each, verbs := 1.0, float64(len(format))/bytesPerStep, float64(strings.Count(format, "%"))
	for _, verb := range strings.Split(format, "%")[1:] {
		flags := verb[:len(verb)-len(strings.TrimLeft(verb, "+-# .0123456789"))]
		for digits := range strings.FieldsFuncSeq(flags, func(r rune) bool { return r < '0' || r > '9' }) {
			width, _ := strconv.ParseFloat(digits, 64)
			each += width
		}
	}
	for _, arg := range args {
		if name == "formatlist" && isSequence(arg.Type()) {
			rows = max(rows, length(arg))
			each += verbs * weight(arg) / max(length(arg), 1)
		} else {
			each += verbs * weight(arg)
		}
	}
	return rows * (each + verbs)
}

// regexPrice is the size of the compiled pattern times the bytes that it scans.
func regexPrice(pattern string, scanned float64) float64 {
	if len(pattern) > maxPatternBytes {
		return maxSteps + 1
	}
	parsed, err := syntax.Parse(pattern, syntax.Perl)
	if err != nil {
		return float64(len(pattern))
	}
	return regexSize(parsed) * (16 + scanned/16) * (1 + float64(parsed.MaxCap())/8)
}

const maxPatternBytes = 4096

func regexSize(re *syntax.Regexp) float64 {
	size := 1 + float64(len(re.Rune))/8
	for _, sub := range re.Sub {
		size += regexSize(sub)
	}
	return size * float64(max(re.Min, re.Max, 1))
}
