"""report.html: one file that works offline.

The answer is plain HTML, so it can be read where scripts are off. The map, the list of nodes and the plots are drawn
in the browser from compressed data, which keeps the file small and the page quick for any size of fleet.
"""
