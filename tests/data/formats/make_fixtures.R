# Writes the R fixtures of this folder: Rscript make_fixtures.R (needs ape).
library(ape)
points <- c(a = 0, b = 1, c = 10, d = 12, e = 30)
hc <- hclust(dist(points), "average")
complete <- hclust(dist(points), "complete")

saveRDS(hc, "single.rds")
saveRDS(hclust(dist(unname(points)), "average"), "unlabelled.rds", compress = "xz")
saveRDS(list(first = hc, complete, failed = NULL, more = list(x = hc, y = hc)), "mixed.rds")
saveRDS(list(same = hc, same = complete), "clash.rds", version = 2)
saveRDS(as.dendrogram(hc), "dendrogram.rds")
relabelled <- function(labels) modifyList(hc, list(labels = labels))
saveRDS(
  list(
    factor = relabelled(factor(c("e", "d", "c", "b", "a"))),
    integer = relabelled(11:15),
    deferred = relabelled(as.character(11:15)),
    named = relabelled(c(p = "NA", q = "007", r = "Z\u00fcrich", s = "a b", t = "=1")),
    two = hclust(dist(c(x = 0, y = 3)))
  ),
  "labels.rds"
)
frame <- data.frame(points)
fit <- lm(points ~ 1)
helper <- function(x) x + 1
runs <- list(hc, complete)
save(hc, frame, fit, helper, runs, file = "workspace.RData")

write.csv(cbind(hc$merge, height = hc$height), "merge.csv")
write.csv2(data.frame(hc$merge, hc$height), "merge_csv2.csv")
write.table(data.frame(hc$merge, hc$height), "merge_table.txt")
write.csv(hc$labels, "leaves.csv")
write.nexus(list(average = as.phylo(hc), complete = as.phylo(complete)), file = "ape.nex")

# As R on Windows saved text before 4.2: in CP1252, unmarked or marked as Latin-1.
windows <- iconv(c("Z\u00fcrich", "\u0160koda", "5 \u20ac", "d", "e"), "UTF-8", "CP1252")
Encoding(windows) <- "unknown"
unmarked <- setNames(list(relabelled(windows)), windows[1])
saveRDS(unmarked, "cp1252_version2.rds", version = 2)
bytes <- serialize(unmarked, NULL)
writeBin(c(bytes[1:17], as.raw(6), charToRaw("CP1252"), bytes[-seq_len(18 + as.integer(bytes[18]))]),
         "cp1252_version3.rds")
Encoding(windows) <- "latin1"
saveRDS(setNames(list(relabelled(windows)), windows[1]), "cp1252_marked.rds")
