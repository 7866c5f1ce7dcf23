package main

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"

	"mcplimit/cmd/internal/starter"
)

type initCommand struct {
	URL     string        `arg:"" help:"The server's Streamable HTTP endpoint."`
	Output  string        `short:"o" placeholder:"FILE" help:"Write the policy to this new file, not to standard output."`
	Force   bool          `help:"Replace the file if it exists."`
	Claim   string        `placeholder:"NAME" help:"Count callers by this claim of their verified token, not by address."`
	Token   string        `help:"A bearer token for the server."`
	Header  []string      `short:"H" sep:"none" placeholder:"'NAME: VALUE'" help:"A header for the server. Repeatable."`
	Timeout time.Duration `default:"30s" help:"How long the server gets to list its tools."`
	JSON    bool          `help:"Print what was found, and the policy, as JSON."`
}

func (*initCommand) Help() string {
	return `It lists the server's tools and calls none. The policy is in shadow and captures calls, so that replay can show whom its numbers would hurt. Credentials are not written to it.

Examples:

    mcplimit init http://127.0.0.1:3000/mcp -o policy.yaml
    MCPLIMIT_TOKEN=$KEY mcplimit init https://mcp.example.com/mcp --claim sub`
}

func (c *initCommand) Run(ctx context.Context) error {
	address, err := url.Parse(strings.TrimSpace(c.URL))
	if err != nil || address.Host == "" || address.Scheme != "http" && address.Scheme != "https" {
		return wrongCall{errors.New("give the server's whole URL, as in http://127.0.0.1:3000/mcp")}
	}
	headers, err := c.headers()
	if err != nil {
		return wrongCall{err}
	}
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	server, err := starter.Ask(ctx, address, headers)
	if err != nil {
		if errors.Is(ctx.Err(), context.DeadlineExceeded) {
			err = fmt.Errorf("no whole answer within %v; raise --timeout", c.Timeout)
		}
		return fmt.Errorf("cannot list the tools of %s: %w", address.Host, err)
	}
	text, err := server.Policy(c.Claim)
	if err == nil && c.Output != "" {
		err = c.save(text)
	}
	if err != nil {
		return err
	}
	return c.print(server, text)
}

func (c *initCommand) headers() (http.Header, error) {
	headers := http.Header{}
	for _, line := range c.Header {
		name, value, ok := strings.Cut(line, ":")
		if !ok {
			return nil, errors.New("write a header as 'NAME: VALUE'")
		}
		headers.Add(strings.TrimSpace(name), strings.TrimSpace(value))
	}
	if token := strings.TrimSpace(c.Token); token != "" {
		headers.Set("Authorization", "Bearer "+strings.TrimPrefix(token, "Bearer "))
	}
	return headers, nil
}

func (c *initCommand) save(text string) error {
	mode := os.O_EXCL
	if c.Force {
		mode = os.O_TRUNC
	}
	file, err := os.OpenFile(c.Output, os.O_WRONLY|os.O_CREATE|mode, 0o644) //nolint:gosec // the filter may run as another user
	if errors.Is(err, fs.ErrExist) {
		return fmt.Errorf("%s exists; choose another name, or add --force to replace it", c.Output)
	} else if err != nil {
		return err
	}
	_, err = file.WriteString(text)
	return errors.Join(err, file.Close())
}

func (c *initCommand) print(server *starter.Server, text string) error {
	if c.JSON {
		return printJSON(struct {
			*starter.Server
			Warnings []string `json:"warnings"`
			Policy   string   `json:"policy"`
		}{server, server.Warnings(), text})
	}
	for _, warning := range server.Warnings() {
		fmt.Fprintln(os.Stderr, "warning:", warning)
	}
	if c.Output != "" {
		text = fmt.Sprintf("Wrote %s, in shadow. Its first lines say what to do next.\n", c.Output)
	}
	_, err := fmt.Print(text)
	return err
}
