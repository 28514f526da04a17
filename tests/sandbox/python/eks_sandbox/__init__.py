"""A small, strict AWS on loopback.

`gateway` turns each HTTP request into a `Call` and hands it to a `Service`. Each account is a
`World`, whose services reach each other only through `World.call`. `registry` lists them.
"""
