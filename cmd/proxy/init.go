package main

import (
	"context"
	"fmt"

	"readthrough/internal/scaffold"
)

type initCommand struct {
	mysqlFlags

	Tables []string `arg:"" optional:"" name:"table" help:"The tables to map (default: all)."`
	Type   string   `default:"json" enum:"json,hash" help:"Store each row as json or as a hash."`
}

func (*initCommand) Help() string {
	return `Each table gets a rule by its primary key. Columns that look like secrets are left out.

Examples:

    readthrough init --mysql 'app:secret@tcp(db:3306)/shop' > mapping.yaml
    readthrough init --mysql 'app:secret@tcp(db:3306)/shop' --type hash tb_member person`
}

func (c *initCommand) Run(ctx context.Context) error {
	db, err := c.openMySQL()
	if err != nil {
		return err
	}
	defer db.Close()
	text, err := scaffold.Mapping(ctx, db, c.Tables, c.Type)
	if err == nil {
		_, err = fmt.Print(text)
	}
	return err
}
