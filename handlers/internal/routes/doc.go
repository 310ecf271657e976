// Package routes is the router and parameter binding, generated from openapi.yaml.
package routes

//go:generate go tool oapi-codegen -config oapi-codegen.yaml ../../../openapi.yaml
