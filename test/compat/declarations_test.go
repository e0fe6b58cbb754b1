package compat

import (
	"fmt"
	"go/format"
	"go/types"
	"maps"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/tools/txtar"
)

// archive writes the API as Go source. apidiff's own form is the compiler's export data, which a later toolchain need
// not read.
func (a api) archive() []byte {
	var archive txtar.Archive
	for _, path := range slices.Sorted(maps.Keys(a)) {
		d := declarer{pkg: a[path], imports: map[string]string{}}
		archive.Files = append(archive.Files, txtar.File{Name: path, Data: d.source()})
	}
	return txtar.Format(&archive)
}

// declarer writes one package's exported declarations, with no bodies.
type declarer struct {
	pkg *types.Package
	// imports are paths by the name that they go under.
	imports map[string]string
}

func (d declarer) source() []byte {
	var body string
	// An unexported type is declared once something names it, which may name further ones.
	for left, before := d.pkg.Scope().Names(), -1; len(left) != before; {
		before = len(left)
		left = slices.DeleteFunc(left, func(name string) bool {
			object := d.pkg.Scope().Lookup(name)
			_, isType := object.(*types.TypeName)
			needed := object.Exported() || isType && regexp.MustCompile(`[ \]*(]`+name+`\b`).MatchString(body)
			if needed {
				body += d.declare(object) + "\n"
			}
			return needed
		})
	}
	head := "package " + d.pkg.Name() + "\n"
	for _, name := range slices.Sorted(maps.Keys(d.imports)) {
		head += fmt.Sprintf("import %s %q\n", name, d.imports[name])
	}
	return must(format.Source([]byte(head + body)))
}

func (d declarer) declare(object types.Object) string {
	switch object := object.(type) {
	case *types.Const:
		typed, _, _ := strings.Cut(types.ObjectString(object, d.qualify), " untyped ")
		return typed + " = " + object.Val().ExactString()
	case *types.TypeName:
		if named, ok := object.Type().(*types.Named); ok && !object.IsAlias() {
			return d.declareType(named)
		}
	}
	return types.ObjectString(object, d.qualify)
}

func (d declarer) declareType(named *types.Named) string {
	text := "type " + types.TypeString(named, d.qualify) + " "
	if structure, ok := named.Underlying().(*types.Struct); ok {
		text += d.exportedFields(structure)
	} else {
		text += types.TypeString(named.Underlying(), d.qualify)
	}
	for method := range named.Methods() {
		signature := method.Signature()
		// An unexported method with no arguments or results marks the members of a oneof.
		if method.Exported() || signature.Params().Len()+signature.Results().Len() == 0 {
			rest := strings.TrimPrefix(types.TypeString(signature, d.qualify), "func")
			text += fmt.Sprintf("\nfunc (%s) %s%s", types.TypeString(signature.Recv().Type(), d.qualify), method.Name(), rest)
		}
	}
	return text
}

func (d declarer) exportedFields(structure *types.Struct) string {
	text := "struct {\n"
	for field := range structure.Fields() {
		switch {
		case field.Embedded():
			text += types.TypeString(field.Type(), d.qualify) + "\n"
		case field.Exported():
			text += field.Name() + " " + types.TypeString(field.Type(), d.qualify) + "\n"
		}
	}
	if !types.Comparable(structure) {
		text += "_ func()\n"
	}
	return text + "}"
}

func (d declarer) qualify(other *types.Package) string {
	if other == d.pkg {
		return ""
	}
	name := other.Name()
	for d.imports[name] != "" && d.imports[name] != other.Path() {
		name += "_"
	}
	d.imports[name] = other.Path()
	return name
}
