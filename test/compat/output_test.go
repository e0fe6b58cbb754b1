package compat

import (
	"go/ast"
	"go/parser"
	"go/token"
	"maps"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

const decisionTime = "2026-01-02T00:00:00Z"

// outputFacts are the fields and codes that the command lines in commands.txt print as JSON. A message that none of
// them prints is protojson all the same, and buf guards its names.
func outputFacts(t *testing.T, tr *tree, r release) facts {
	f := facts{}
	for line := range strings.Lines(string(r.read("inputs/commands.txt"))) {
		if strings.HasPrefix(line, "#") {
			continue
		}
		command, _, _ := strings.Cut(line, ": ")
		args := strings.Fields(strings.TrimPrefix(line, command+": "))
		printed := tr.plimsoll(t, r, append(args, "--output=json", "--now="+decisionTime)...)
		maps.Copy(f, shapeOf(command+" ", parseJSON(printed)))
	}
	return f
}

// reasonCode matches why a pod is unhelped or a node kept, a rule of fit, and why a node is removed.
var reasonCode = regexp.MustCompile(`^([A-Z][A-Z_]{3,}|empty|underutilized|unready|replaced|policy|vanished)$`)

// reasonFacts are the codes that the decision's source spells out. It takes many clusters to bring out all of them,
// so which cluster gives which is left to test/cases.
func reasonFacts(t *testing.T, tr *tree, _ release) facts {
	const ownFiles = `{{if and .Module .Module.Main}}{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}`
	f := facts{}
	for line := range strings.Lines(string(output(t, tr.root, "go", "list", "-deps", "-f", ownFiles, "./decision"))) {
		path := strings.TrimSpace(line)
		if path == "" || strings.HasSuffix(path, ".pb.go") {
			continue
		}
		for node := range ast.Preorder(must(parser.ParseFile(token.NewFileSet(), path, nil, 0))) {
			literal, ok := node.(*ast.BasicLit)
			if !ok || literal.Kind != token.STRING {
				continue
			}
			if text := must(strconv.Unquote(literal.Value)); reasonCode.MatchString(text) {
				f[text] = "a reason code"
			}
		}
	}
	return f
}
