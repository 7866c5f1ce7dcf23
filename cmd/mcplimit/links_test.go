package main

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"
)

var (
	shippedList = regexp.MustCompile(`(?m)^SHIPPED := (.*)$`)
	codeBlock   = regexp.MustCompile("(?ms)^ *```.*?^ *```$")
	link        = regexp.MustCompile(`\]\(([^)\s:]+)\)`)
	heading     = regexp.MustCompile(`(?m)^#+ (.*)$`)
	notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)
)

// shippedFiles returns each file and directory of a release's archive, with the prose of those that are pages.
func shippedFiles(t *testing.T) map[string]string {
	repository := os.DirFS("../..")
	makefile, err := fs.ReadFile(repository, "make/ship.mk")
	if err != nil {
		t.Fatal(err)
	}
	files := map[string]string{}
	for root := range strings.FieldsSeq(shippedList.FindStringSubmatch(string(makefile))[1]) {
		err := fs.WalkDir(repository, root, func(name string, _ fs.DirEntry, err error) error {
			var text []byte
			if err == nil && path.Ext(name) == ".md" {
				text, err = fs.ReadFile(repository, name)
			}
			files[name] = codeBlock.ReplaceAllString(string(text), "")
			return err
		})
		if err != nil {
			t.Fatal(err)
		}
	}
	return files
}

func hasAnchor(page, anchor string) bool {
	return slices.ContainsFunc(heading.FindAllStringSubmatch(page, -1), func(match []string) bool {
		return strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(match[1]), ""), " ", "-") == anchor
	})
}

func TestEveryLinkWorksInAReleasesArchive(t *testing.T) {
	files, links := shippedFiles(t), 0
	for name, page := range files {
		for _, match := range link.FindAllStringSubmatch(page, -1) {
			links++
			relative, anchor, _ := strings.Cut(match[1], "#")
			target := name
			if relative != "" {
				target = path.Join(path.Dir(name), relative)
			}
			linked, isShipped := files[target]
			if !isShipped || anchor != "" && !hasAnchor(linked, anchor) {
				t.Errorf("%s links to %s, which the archive does not have", name, match[1])
			}
		}
	}
	if links < 50 {
		t.Errorf("only %d links were found", links)
	}
}
