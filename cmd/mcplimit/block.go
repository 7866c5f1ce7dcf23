package main

import (
	"context"
	"errors"
	"fmt"
	"io"

	"mcplimit/policy/identity"
	"mcplimit/service/usage"
)

// targetFlags name the callers of a block in a running filter.
type targetFlags struct {
	Caller callerFlags `embed:""`
	Tool   string      `placeholder:"NAME" help:"Only their calls of this tool."`
	Policy string      `env:"MCPLIMIT_POLICY_NAME" placeholder:"NAME" help:"The policy whose identities are meant. A block holds under every policy that has them."`
	Filter adminFlags  `embed:""`
	JSON   bool        `help:"Print the blocks as JSON."`
}

func (f *targetFlags) target() (usage.Target, error) {
	call, err := f.Caller.call()
	target := usage.Target{Policy: f.Policy, Tool: f.Tool}
	target.Identities, target.Claims, target.Headers = call.Identities, call.Claims, call.Headers
	return target, err
}

func (f *targetFlags) print(report usage.BlockReport) error {
	if f.JSON {
		return printJSON(report)
	}
	return printText(func(w io.Writer) { usage.PrintBlocks(w, report.Blocks) })
}

type blockCommand struct {
	Flags  targetFlags `embed:""`
	For    string      `placeholder:"DURATION" help:"How long, such as 1h or 7d. Default: until unblock."`
	Reason string      `placeholder:"TEXT" help:"Why. The caller is told, and it is logged."`
	List   bool        `env:"-" help:"List the blocks, and change nothing."`
}

func (*blockCommand) Help() string {
	return `It refuses the calls of whoever has all the given values, on every replica, and cancels those that mcplimit is following. A secret may be given as its digest, as top and the log show it.

Examples:

    mcplimit block user=ann --for 1h --reason "runaway loop"
    mcplimit block org=acme --tool deploy
    mcplimit block --list`
}

func (c *blockCommand) Run(ctx context.Context) error {
	target, err := c.Flags.target()
	if err != nil {
		return err
	}
	if c.List {
		return c.list(ctx, target)
	}
	query := usage.BlockQuery{Target: target, For: c.For, Reason: c.Reason}
	report, err := post[usage.BlockReport](ctx, c.Flags.Filter, usage.BlockPath, query)
	if err != nil {
		return err
	}
	return c.Flags.print(report)
}

func (c *blockCommand) list(ctx context.Context, target usage.Target) error {
	if len(target.Identities)+len(target.Claims)+len(target.Headers) > 0 {
		return wrongCall{errors.New("--list takes no caller; mcplimit usage shows one caller's blocks")}
	}
	report, err := get[usage.BlockReport](ctx, c.Flags.Filter, usage.BlocksPath)
	if err != nil {
		return err
	}
	if len(report.Blocks) == 0 && !c.Flags.JSON {
		fmt.Println("Nobody is blocked.")
	}
	return c.Flags.print(report)
}

type unblockCommand struct {
	Flags targetFlags `embed:""`
	ID    string      `env:"-" help:"The block's id, in place of a caller. mcplimit block --list --json shows it."`
}

func (*unblockCommand) Help() string {
	return `Name the caller as they were blocked. It fails if there is no such block.

Example:

    mcplimit unblock user=ann`
}

func (c *unblockCommand) Run(ctx context.Context) error {
	target, err := c.Flags.target()
	if err != nil {
		return err
	}
	query := usage.UnblockQuery{Target: target, ID: c.ID}
	report, err := post[usage.BlockReport](ctx, c.Flags.Filter, usage.UnblockPath, query)
	if err != nil {
		return err
	}
	if len(report.Blocks) == 0 {
		return errors.New("there is no block on exactly this caller; mcplimit block --list shows those that there are")
	}
	if c.Flags.JSON {
		return printJSON(report)
	}
	for _, b := range report.Blocks {
		fmt.Println("Unblocked", identity.LabelOf(b.Shown()))
	}
	return nil
}
