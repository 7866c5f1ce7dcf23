package identity

import (
	"errors"
	"io"
	"mime"
	"mime/multipart"
	"strings"

	"github.com/tidwall/gjson"

	"mcplimit/internal/rawjson"
)

// bodyDepth bounds the nesting of a plain request's JSON body.
const bodyDepth = 256

func jsonValues(root gjson.Result, path rawjson.Path) (values []string, err error) {
	err = rawjson.Read(root, path, func(at rawjson.Place) {
		for _, v := range at.Value.Array() { // a single value is an array of one, and null of none
			switch v.Type {
			case gjson.Null:
			case gjson.String:
				values = append(values, v.Str)
			case gjson.Number:
				values = append(values, rawjson.Decimal(v.Raw)) // To a server, 7, 7.0 and 7e0 are one value.
			default:
				values = append(values, v.Raw)
			}
		}
	})
	return values, err
}

// bodyValues reads a field of a plain request's body. JSON is recognised by its
// look as well as by its Content-Type, since many servers ignore that header.
func (c *Caller) bodyValues(path rawjson.Path) ([]string, error) {
	if c.Endpoint != "" || c.Body == "" {
		return nil, nil
	}
	if err := c.Headers.CheckEncoding(); err != nil {
		return nil, err
	}
	media, params, _ := mime.ParseMediaType(c.Headers.Get("content-type"))
	switch {
	case media == "multipart/form-data":
		return multipartValues(c.Body, params["boundary"], path.String())
	case strings.HasSuffix(media, "json") || gjson.Parse(c.Body).Type == gjson.JSON:
		if err := rawjson.Check(c.Body, bodyDepth); err != nil {
			return nil, err
		}
		if values, err := jsonValues(rawjson.Parse(c.Body), path); err != nil || media != "application/x-www-form-urlencoded" {
			return values, err
		} else if len(values) > 0 {
			return single("field", path.String(), append(values, formValues(c.Body, path.String())...))
		}
	}
	return single("field", path.String(), formValues(c.Body, path.String()))
}

func multipartValues(body, boundary, name string) (values []string, err error) {
	parts := multipart.NewReader(strings.NewReader(body), boundary)
	for {
		part, err := parts.NextPart()
		if errors.Is(err, io.EOF) {
			return single("field", name, values)
		}
		if err == nil && part.FormName() == name {
			var value []byte
			value, err = io.ReadAll(part)
			values = append(values, string(value))
		}
		if err != nil {
			return nil, errors.New("it is not a valid multipart form")
		}
	}
}
