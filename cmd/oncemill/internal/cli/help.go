package cli

import (
	_ "embed"
	"strings"

	"github.com/spf13/cobra"
)

// The first line of each file is its title.
var (
	//go:embed help/addresses.txt
	addressesHelp string
	//go:embed help/key-places.txt
	keyPlacesHelp string
	//go:embed help/times.txt
	timesHelp string
	//go:embed help/json.txt
	jsonHelp string
	//go:embed help/letter-files.txt
	letterFilesHelp string
	//go:embed help/key-files.txt
	keyFilesHelp string
)

// helpTopics returns the reference that belongs to no one command.
func helpTopics() (topics []*cobra.Command) {
	for name, text := range map[string]string{
		"addresses": addressesHelp, "key-places": keyPlacesHelp, "times": timesHelp,
		"json": jsonHelp, "letter-files": letterFilesHelp, "key-files": keyFilesHelp,
	} {
		title, _, _ := strings.Cut(text, "\n")
		topics = append(topics, &cobra.Command{Use: name, Short: strings.TrimSpace(title), Long: text})
	}
	return topics
}
