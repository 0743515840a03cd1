package mapping

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"
)

const schemaPath = "../../mapping.schema.json"

type schemaNode struct {
	Properties, Definitions map[string]schemaNode
	AdditionalProperties    json.RawMessage
	AnyOf                   []struct{ Enum []string }
	Default                 any
}

func TestSchemaAndDocsHaveTheParsersSettings(t *testing.T) {
	text, err := os.ReadFile(schemaPath)
	require.NoError(t, err)
	var schema, encode schemaNode
	require.NoError(t, json.Unmarshal(text, &schema))
	rule := schema.Definitions["rule"].Properties
	settings := slices.Collect(maps.Keys((&parser{}).ruleSettings()))
	assert.ElementsMatch(t, sectionNames(), slices.Collect(maps.Keys(schema.Properties)))
	assert.ElementsMatch(t, settings, slices.Collect(maps.Keys(rule)))
	assert.ElementsMatch(t, jobSettings(), slices.Collect(maps.Keys(schema.Definitions["job"].Properties)))
	require.NoError(t, json.Unmarshal(rule["encode"].AdditionalProperties, &encode))
	assert.Equal(t, encodings(), encode.AnyOf[0].Enum)

	defaults := func(setting string, value any) (Rule, error) {
		file, err := Parse("m", fmt.Appendf(nil, "rules: {r: {key: k, type: json, table: t, columns: c, %s: %v}}", setting, value))
		if err != nil {
			return Rule{}, err
		}
		file.Rules[0].lines = nil
		return *file.Rules[0], nil
	}
	builtIn, err := defaults("db", 0)
	require.NoError(t, err)
	for name, property := range rule {
		if property.Default != nil {
			got, err := defaults(name, property.Default)
			require.NoError(t, err)
			assert.Equal(t, builtIn, got, name)
		}
		if len(property.AnyOf) > 0 && property.AnyOf[0].Enum != nil {
			_, err := Parse("m", fmt.Appendf(nil, "rules: {}\ndefaults: {%s: zzzzzzzzzz}", name))
			assert.True(t, strings.HasSuffix(err.Error(), "one of: "+strings.Join(property.AnyOf[0].Enum, ", ")), err)
		}
	}

	page, err := os.ReadFile("../../docs/mapping.md")
	require.NoError(t, err)
	for _, name := range slices.Concat(settings, typeNames(), encodings()) {
		assert.True(t, strings.Contains(string(page), "`"+name+"`"), "docs/mapping.md lacks %s", name)
	}
}

func TestSchemaAcceptsTheProjectsMappings(t *testing.T) {
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	require.NoError(t, err)
	validate := func(text []byte) error {
		var document any
		require.NoError(t, yaml.Unmarshal(text, &document))
		return schema.Validate(document)
	}
	examples, err := filepath.Glob("../../examples/*/mapping.yaml")
	require.NoError(t, err)
	for _, path := range append(examples, "../../mapping.yaml", "testdata/everything.yaml") {
		text, err := os.ReadFile(path)
		require.NoError(t, err)
		assert.NoError(t, validate(text), path)
		_, err = Parse(path, text)
		assert.NoError(t, err)
	}
	for _, wrong := range []string{"rule: {}", "rules: {r: {tll: 5m}}", "rules: {r: {ttl: soon}}", "rules: {r: {type: jsno}}", "jobs: {j: {keys: k}}"} {
		assert.Error(t, validate([]byte(wrong)), wrong)
	}
}
