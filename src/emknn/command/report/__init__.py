"""The report: one HTML page that works offline.

Python gathers the content as JSON; `map.js` and `sections.js` draw it, always as text nodes.
"""
