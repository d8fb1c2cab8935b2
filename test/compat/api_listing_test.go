package compat

import (
	"fmt"
	"go/constant"
	"go/format"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// declarations returns Go source that has the same API as the package: its exported
// names, and the unexported types that they expose.
func declarations(pkg *types.Package) ([]byte, error) {
	w := &declarationWriter{pkg: pkg, imports: map[string]string{}}
	for _, name := range pkg.Scope().Names() {
		if object := pkg.Scope().Lookup(name); object.Exported() {
			w.queue = append(w.queue, object)
		}
	}
	for i := 0; i < len(w.queue); i++ {
		w.declare(w.queue[i])
	}
	source := fmt.Sprintf("package %s\n\n", pkg.Name())
	for _, path := range slices.Sorted(maps.Keys(w.imports)) {
		if isInternal(path) {
			return nil, fmt.Errorf("the API of %s exposes a type of %s, whose changes the listing cannot detect", pkg.Path(), path)
		}
		source += fmt.Sprintf("import %s %q\n", w.imports[path], path)
	}
	return format.Source([]byte(source + w.body.String()))
}

type declarationWriter struct {
	pkg *types.Package
	// imports maps import paths to package names.
	imports map[string]string
	// queue holds the objects to declare. It grows as unexported types are found.
	queue []types.Object
	body  strings.Builder
}

func (w *declarationWriter) printf(format string, args ...any) { fmt.Fprintf(&w.body, format, args...) }

func (w *declarationWriter) declare(object types.Object) {
	switch object := object.(type) {
	case *types.Const:
		w.declareConst(object)
	case *types.Var:
		w.printf("var %s %s\n", object.Name(), w.typeText(object.Type()))
	case *types.Func:
		w.declareFunc(object)
	case *types.TypeName:
		w.declareType(object)
	}
}

func (w *declarationWriter) declareConst(c *types.Const) {
	typeText := w.typeText(c.Type())
	if strings.HasPrefix(typeText, "untyped ") {
		typeText = ""
	}
	value := c.Val().ExactString()
	if c.Val().Kind() == constant.Float {
		// The exact form is a fraction of two integers, which must not divide as integers.
		value = "1.0 * " + value
	}
	w.printf("const %s %s = %s\n", c.Name(), typeText, value)
}

func (w *declarationWriter) declareFunc(f *types.Func) {
	receiver, body := "", ""
	if r := f.Signature().Recv(); r != nil {
		receiver = "(" + w.typeText(r.Type()) + ")"
	}
	if f.Signature().TypeParams().Len()+f.Signature().RecvTypeParams().Len() > 0 {
		// Only a generic function must have a body.
		body = " { panic(0) }"
	}
	w.printf("func %s %s%s%s\n", receiver, f.Name(), strings.TrimPrefix(w.typeText(f.Type()), "func"), body)
}

func (w *declarationWriter) declareType(name *types.TypeName) {
	// The type's own text includes its type parameters.
	w.printf("type %s ", w.typeText(name.Type()))
	named, ok := name.Type().(*types.Named)
	if !ok {
		w.printf("= %s\n", w.typeText(types.Unalias(name.Type())))
		return
	}
	if fields, ok := named.Underlying().(*types.Struct); ok {
		w.writeStruct(fields)
	} else {
		w.printf("%s\n", w.typeText(named.Underlying()))
	}
	for method := range named.Methods() {
		if method.Exported() {
			w.declareFunc(method)
		}
	}
}

// writeStruct leaves out the unexported fields. An importer can observe only whether
// they make the struct incomparable, and what the embedded ones promote.
func (w *declarationWriter) writeStruct(s *types.Struct) {
	w.printf("struct {\n")
	isComparable := true
	for field := range s.Fields() {
		switch {
		case field.Embedded() && (field.Exported() || promotesExported(field.Type())):
			w.printf("%s\n", w.typeText(field.Type()))
		case field.Exported():
			w.printf("%s %s\n", field.Name(), w.typeText(field.Type()))
		case !types.Comparable(field.Type()):
			isComparable = false
		}
	}
	if !isComparable {
		w.printf("_ func()\n")
	}
	w.printf("}\n")
}

func promotesExported(t types.Type) bool {
	if pointer, ok := t.(*types.Pointer); ok {
		t = pointer.Elem()
	}
	for _, receiver := range []types.Type{t, types.NewPointer(t)} {
		for method := range types.NewMethodSet(receiver).Methods() {
			if method.Obj().Exported() {
				return true
			}
		}
	}
	s, ok := t.Underlying().(*types.Struct)
	return ok && slices.ContainsFunc(slices.Collect(s.Fields()), func(f *types.Var) bool {
		return f.Exported() || f.Embedded() && promotesExported(f.Type())
	})
}

// The compiler names the results of a function that ranges over an iterator #rv1, #rv2 and so on.
var generatedResultName = regexp.MustCompile(`#rv\d+ `)

// typeText returns a type's source, and notes the imports and local types that it needs.
func (w *declarationWriter) typeText(t types.Type) string {
	const localMark = "\x00"
	text := types.TypeString(t, func(pkg *types.Package) string {
		if pkg == w.pkg {
			return localMark
		}
		w.imports[pkg.Path()] = pkg.Name()
		return pkg.Name()
	})
	text = generatedResultName.ReplaceAllString(text, "")
	parts := strings.Split(text, localMark+".")
	for _, part := range parts[1:] {
		name := part[:strings.IndexAny(part+" ", " ,;()[]{}")]
		if object := w.pkg.Scope().Lookup(name); object != nil && !slices.Contains(w.queue, object) {
			w.queue = append(w.queue, object)
		}
	}
	return strings.Join(parts, "")
}
