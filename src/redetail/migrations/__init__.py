"""All that redetail knows of its earlier formats. Each function turns what a release stored into today's form."""
