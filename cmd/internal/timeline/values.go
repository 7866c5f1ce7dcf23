package timeline

import (
	"errors"
	"fmt"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
	"mcplimit/policy/conf"
)

// mostBytes bounds one value. It is past the largest body and result that the filter takes.
const mostBytes = 32 << 20

var errTooLarge = fmt.Errorf("a value in a test has at most %d MiB", mostBytes>>20)

func parseSize(text string) (int64, error) {
	size, err := conf.ParseSize(text)
	if size > mostBytes {
		return 0, errTooLarge
	}
	return size, err
}

// readJSON returns a value as JSON, with {$text: SIZE} and {$list: N, $of: VALUE} written out.
func readJSON(n conf.Node) string {
	out, err := expand(gjson.Parse(n.Literal()))
	if err != nil {
		n.Errorf("%v", err)
	}
	return out
}

// readBody takes a text as it is, and anything else as JSON.
func readBody(n conf.Node) string { return plainText(readJSON(n)) }

func plainText(json string) string {
	if strings.HasPrefix(json, `"`) {
		return gjson.Parse(json).Str
	}
	return json
}

func expand(v gjson.Result) (_ string, err error) {
	if v.Type != gjson.JSON {
		return v.Raw, nil
	}
	object := rawjson.Open(v.Raw)
	if object.Get("$text")+object.Get("$list")+object.Get("$of") != "" {
		return generate(object)
	}
	elements, size := rawjson.Elements(v.Raw), 0
	inner := func(json *string) {
		if err == nil {
			*json, err = expand(gjson.Parse(*json))
		}
		if size += len(*json); size > mostBytes {
			err = errTooLarge
		}
	}
	for i := range object {
		inner(&object[i].Value)
	}
	for i := range elements {
		inner(&elements[i])
	}
	if v.IsArray() {
		return rawjson.Array(elements), err
	}
	return object.String(), err
}

func generate(o rawjson.Object) (string, error) {
	if text := o.Get("$text"); text != "" && len(o) == 1 {
		size, err := parseSize(plainText(text))
		if err != nil {
			return "", fmt.Errorf("$text cannot be read: %w", err)
		}
		return `"` + strings.Repeat("x", int(size)) + `"`, nil
	}
	if o.Get("$list") == "" || o.Get("$of") == "" || len(o) != 2 {
		return "", errors.New("write a long text as {$text: 40KB}, and a long list as {$list: 25, $of: VALUE}")
	}
	count, err := conf.ParseCount(plainText(o.Get("$list")))
	if err != nil {
		return "", fmt.Errorf("$list cannot be read: %w", err)
	}
	element, err := expand(gjson.Parse(o.Get("$of")))
	if count > int64(mostBytes/(len(element)+1)) {
		return "", errTooLarge
	}
	return "[" + strings.TrimSuffix(strings.Repeat(element+",", int(count)), ",") + "]", err
}
