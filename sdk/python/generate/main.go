// Command generate writes the Python package's types and operations from openapi.yaml. It is in Go so that whoever
// changes the contract needs no Python.
package main

//go:generate go run . ../../../openapi.yaml ../src/halfpast

import (
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

const banner = "# Code generated from openapi.yaml by `make generate`. DO NOT EDIT.\n"

func main() {
	if len(os.Args) != 3 {
		log.Fatal("usage: generate CONTRACT DIRECTORY")
	}
	contract, err := openapi3.NewLoader().LoadFromFile(os.Args[1])
	if err != nil {
		log.Fatal(err)
	}
	write := func(name, text string) error {
		return os.WriteFile(filepath.Join(os.Args[2], name), []byte(banner+text), 0o644)
	}
	if err := errors.Join(write("schema.py", schemas(contract)), write("api.py", clients(contract))); err != nil {
		log.Fatal(err)
	}
}

func sorted[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

// schemas gives each object a TypedDict, and anything else an alias.
func schemas(contract *openapi3.T) string {
	var aliases, classes strings.Builder
	for _, name := range sorted(contract.Components.Schemas) {
		schema := contract.Components.Schemas[name].Value
		if !schema.Type.Is("object") {
			fmt.Fprintf(&aliases, "%s: TypeAlias = %s\n", name, typeOf(&openapi3.SchemaRef{Value: schema}, ""))
			continue
		}
		fmt.Fprintf(&classes, "\n\nclass %s(TypedDict):\n    %s\n", name, docstring(schema.Description))
		for _, field := range sorted(schema.Properties) {
			property := schema.Properties[field]
			kind := strconv.Quote(typeOf(property, "")) // as text, it may name a class that comes later
			if !slices.Contains(schema.Required, field) {
				kind = "NotRequired[" + kind + "]"
			}
			fmt.Fprintf(&classes, "    %s: %s\n", field, kind)
			if property.Ref == "" && property.Value.Description != "" {
				fmt.Fprintf(&classes, "    %s\n", docstring(property.Value.Description))
			}
		}
	}
	return `"""The API's requests and replies, as the dictionaries that they are in JSON."""` +
		"\n\nfrom typing import Any, Literal, NotRequired, TypeAlias, TypedDict\n\n" + aliases.String() + classes.String()
}

// typeOf returns the Python type of a schema. Named ones get the prefix.
func typeOf(ref *openapi3.SchemaRef, prefix string) string {
	if ref == nil {
		return "Any"
	}
	if ref.Ref != "" {
		return prefix + ref.Ref[strings.LastIndex(ref.Ref, "/")+1:]
	}
	schema := ref.Value
	var choices []string
	if len(schema.Enum) > 0 {
		for _, value := range schema.Enum {
			choices = append(choices, fmt.Sprintf("'%v'", value))
		}
		return "Literal[" + strings.Join(choices, ", ") + "]"
	}
	for _, choice := range schema.OneOf {
		choices = append(choices, typeOf(choice, prefix))
	}
	for _, name := range schema.Type.Slice() {
		switch name {
		case "array":
			choices = append(choices, "list["+typeOf(schema.Items, prefix)+"]")
		case "object":
			choices = append(choices, "dict[str, "+typeOf(schema.AdditionalProperties.Schema, prefix)+"]")
		default:
			choices = append(choices, scalars[name])
		}
	}
	if len(choices) == 0 {
		return "Any"
	}
	return strings.Join(choices, " | ")
}

var scalars = map[string]string{"string": "str", "integer": "int", "number": "float", "boolean": "bool", "null": "None"}

func docstring(text string) string {
	return `"""` + strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(strings.Join(strings.Fields(text), " ")) + `"""`
}

// clients gives each operation a method, in a blocking class and in an asynchronous one.
func clients(contract *openapi3.T) string {
	var blocking, async strings.Builder
	paths := contract.Paths.Map()
	for _, path := range sorted(paths) {
		operations := paths[path].Operations()
		for _, verb := range sorted(operations) {
			m := newMethod(verb, path, paths[path], operations[verb])
			if m.result != "" {
				blocking.WriteString(m.source("def", ""))
				async.WriteString(m.source("async def", "await "))
			}
		}
	}
	return `"""One method for each operation of the API but its streams. A method sends one request, and does not retry."""

from collections.abc import Awaitable, Callable
from typing import Any, Unpack, cast

from . import schema
from ._http import Request


class Api:
    def __init__(self, send: Callable[[Request], Any]) -> None:
        self._send = send
` + blocking.String() + `

class AsyncApi:
    def __init__(self, send: Callable[[Request], Awaitable[Any]]) -> None:
        self._send = send
` + async.String()
}

// method is an operation in Python. The path's parameters are positional; the others, and the body's fields, are keywords.
type method struct {
	name, doc  string
	parameters []string
	request    []string // the arguments of Request
	result     string   // empty for a stream
}

var wordStart = regexp.MustCompile(`([a-z])([A-Z])`)

func snake(name string) string {
	return strings.ToLower(strings.ReplaceAll(wordStart.ReplaceAllString(name, "${1}_$2"), "-", "_"))
}

func newMethod(verb, path string, item *openapi3.PathItem, operation *openapi3.Operation) *method {
	m := &method{
		name:    snake(operation.OperationID),
		doc:     strings.TrimRight(operation.Summary, "?") + ". " + operation.Description,
		request: []string{strconv.Quote(verb), strconv.Quote(path)},
	}
	positional := []string{"self"}
	var keywords, fields []string
	places := map[string][]string{}
	for _, ref := range slices.Concat(item.Parameters, operation.Parameters) {
		p := ref.Value
		declared := snake(p.Name) + ": " + typeOf(p.Schema, "schema.")
		switch {
		case p.In == "path":
			positional = append(positional, declared)
		case p.Required:
			keywords = append(keywords, declared)
		default:
			keywords = append(keywords, declared+" | None = None")
		}
		places[p.In] = append(places[p.In], fmt.Sprintf("%q: %s", p.Name, snake(p.Name)))
	}
	if body := operation.RequestBody; body != nil {
		if media := body.Value.Content["application/json"]; media != nil {
			fields = []string{"**fields: Unpack[" + typeOf(media.Schema, "schema.") + "]"}
			m.request = append(m.request, "json=fields")
		} else {
			positional = append(positional, "content: bytes")
			keywords = append(keywords, `content_type: str = "application/octet-stream"`)
			places["header"] = append(places["header"], `"Content-Type": content_type`)
			m.request = append(m.request, "content=content")
		}
	}
	for _, place := range sorted(places) {
		m.request = append(m.request, place+"={"+strings.Join(places[place], ", ")+"}")
	}
	if len(keywords) > 0 {
		keywords = slices.Insert(keywords, 0, "*")
	}
	m.parameters = slices.Concat(positional, []string{"/"}, keywords, fields)
	m.setResult(operation)
	return m
}

// setResult goes by the first reply, as all of an operation's successes have one schema.
func (m *method) setResult(operation *openapi3.Operation) {
	replies := operation.Responses.Map()
	content := replies[sorted(replies)[0]].Value.Content
	switch {
	case len(content) == 0:
		m.result = "None"
	case content["application/json"] != nil:
		m.result = typeOf(content["application/json"].Schema, "schema.")
		return
	case content["text/event-stream"] == nil:
		m.result = "bytes"
	}
	m.request = append(m.request, "decode=False")
}

func (m *method) source(def, await string) string {
	call := await + "self._send(Request(" + strings.Join(m.request, ", ") + "))"
	if m.result != "None" {
		call = "return cast(" + m.result + ", " + call + ")"
	}
	return fmt.Sprintf("\n    %s %s(%s) -> %s:\n        %s\n        %s\n", def, m.name, strings.Join(m.parameters, ", "), m.result, docstring(m.doc), call)
}
