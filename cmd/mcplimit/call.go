package main

import (
	"errors"
	"io"
	"os"
	"strings"

	"mcplimit/engine/simulate"
)

// callerFlags describe a caller. Where another command has a flag
// of the same name and another meaning, their variables differ.
type callerFlags struct {
	Identities []string `arg:"" optional:"" name:"identity=value" help:"The caller, by the policy's identities. Repeat a name for several values. NAME=- reads the value from standard input."`
	Claim      []string `group:"The caller, by what identities read" env:"MCPLIMIT_CALL_CLAIM" sep:"none" placeholder:"NAME=VALUE" help:"A verified claim, named as in the policy. Repeatable."`
	Header     []string `group:"The caller, by what identities read" env:"MCPLIMIT_CALL_HEADER" sep:"none" short:"H" placeholder:"'NAME: VALUE'" help:"A request header. Repeatable."`
}

// callFlags describe a caller and a call.
type callFlags struct {
	Caller callerFlags `embed:""`

	Tool      string   `group:"The call" placeholder:"NAME" help:"The tool that is called."`
	Hints     []string `group:"The call" placeholder:"HINT" help:"The tool's annotations, such as readOnly, or none. Default: no list has had the tool."`
	Method    string   `group:"The call" placeholder:"NAME" help:"A JSON-RPC method other than tools/call."`
	Arguments string   `group:"The call" placeholder:"JSON" help:"The tool's arguments, or the method's params."`
	Path      string   `group:"The call" placeholder:"'[VERB] PATH'" help:"An endpoint, or a plain request such as 'POST /auth/email'. Default: the policy's endpoint."`
	Body      string   `group:"The call" placeholder:"TEXT" help:"The JSON or form of a plain request."`
}

func (f *callFlags) call() (simulate.Call, error) {
	call, err := f.Caller.call()
	call.Tool, call.Hints, call.Method = f.Tool, f.Hints, f.Method
	call.Arguments, call.Path, call.Body = f.Arguments, f.Path, f.Body
	return call, err
}

func (f *callerFlags) call() (simulate.Call, error) {
	identities, err1 := pairs(f.Identities, "=", "an identity as NAME=VALUE, such as user=ann")
	claims, err2 := pairs(f.Claim, "=", "a claim as NAME=VALUE, such as sub=ann")
	headers, err3 := pairs(f.Header, ":", "a header as 'NAME: VALUE'")
	if err := errors.Join(err1, err2, err3); err != nil {
		return simulate.Call{}, wrongCall{err}
	}
	return simulate.Call{Identities: identities, Claims: claims, Headers: headers}, nil
}

// pairs never quotes a word in its error, since that may be a secret.
func pairs(words []string, separator, form string) (simulate.Values, error) {
	values := simulate.Values{}
	for _, word := range words {
		name, value, _ := strings.Cut(word, separator)
		if value == "-" {
			const most = 64 << 10
			text, err := io.ReadAll(io.LimitReader(os.Stdin, most))
			if value = strings.TrimSpace(string(text)); err != nil {
				return nil, err
			}
		}
		if name = strings.TrimSpace(name); name == "" || value == "" {
			return nil, errors.New("a name or a value is missing; write " + form)
		}
		values[name] = append(values[name], value)
	}
	return values, nil
}
